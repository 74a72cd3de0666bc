"""Chat Completions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from proctor.core.files import Json
from proctor.core.replies import Completion, Image, Message, Thought, ToolRequest, Usage
from proctor.providers import prompt_cache, schemas, tool_calls
from proctor.providers.call_pieces import StreamedCalls
from proctor.providers.failures import BadBody, bad_call_ending
from proctor.providers.openai_wire import DONE, OpenAIWire
from proctor.providers.usage import BROKEN_OFF, CHAT_ENDINGS, chat_usage, nested, tokens
from proctor.providers.wire import Assembly, body_params, joined

REASONING_FIELDS = ("reasoning_content", "reasoning")
TEXT_FIELDS = ("content", "refusal", *REASONING_FIELDS)
# Where each type of OpenRouter's `reasoning_details` has its content and its signature.
DETAIL_FIELDS = {
    "reasoning.text": ("text", "signature"),
    "reasoning.summary": ("summary", "signature"),
    "reasoning.encrypted": ("text", "data"),
}
NATIVE_REASON = "native_finish_reason"
"""Where OpenRouter puts the finish reason that the vendor behind it gave."""
EXTRA = "extra_content"
"""Where Gemini's compatible API puts a call's thought signature."""


class ChatAssembly:
    def __init__(self) -> None:
        self._head: Json = {}
        self._pieces: dict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._calls = StreamedCalls()
        self._error: Json = {}
        self._reason: str | None = None
        self._native_reason: str | None = None

    @property
    def has_output(self) -> bool:
        return bool(self._pieces or self._details or self._calls)

    def add(self, event: Json) -> bool:
        if event == DONE:
            return True
        if event.get("object") == "error":  # vLLM and SGLang follow this with [DONE].
            raise BadBody("The stream reported an error", {"error": event})
        error = event.pop("error", None)
        if error and not self._reason:  # An error after the reply's end must not lose it.
            self._error = {"error": error}
        # The model, the tier and the usage may each be in some of the chunks only.
        self._head.update(item for item in event.items() if item[1])
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            for name, piece in (choice.get("delta") or {}).items():
                if piece and name in TEXT_FIELDS:
                    self._pieces[name].append(_text(piece))
                elif piece and name == "reasoning_details":
                    self._details += _details(choice["delta"])
                elif piece and name == "tool_calls":
                    for part in piece:
                        self._calls.add(part)
            if choice.get("error"):
                self._error = {"error": choice["error"]}
            self._reason = choice.get("finish_reason") or self._reason
            self._native_reason = choice.get(NATIVE_REASON) or self._native_reason
        return self._reason is not None or bool(self._error)

    def body(self) -> Json:
        message: Json = {"role": "assistant"} | {k: joined(v) for k, v in self._pieces.items()}
        if self._details:
            message["reasoning_details"] = _merged(self._details)
        if self._calls:
            message["tool_calls"] = self._calls.whole()
        choice = {"index": 0, "message": message, "finish_reason": self._reason}
        if self._native_reason:
            choice[NATIVE_REASON] = self._native_reason
        return self._head | {"choices": [choice | self._error]}


class Chat(OpenAIWire):
    assembly: type[Assembly] = ChatAssembly
    path = "/chat/completions"
    plain_operation = "chat.completions.create"
    stream_operation = "chat.completions.create_stream"

    def payload(self, messages: Sequence[Message]) -> Json:
        rename = "max_output_tokens" in self.config.params
        params = body_params(self.config, self.config.endpoint.output_cap if rename else None)
        if self.streams:
            options = {"include_usage": True} | (params.get("stream_options") or {})
            params |= {"stream": True, "stream_options": options}
        if prompt_cache.is_routed_to_claude(self.config):
            params = prompt_cache.marked(params, messages, self.config)
        if tools := self.config.function_tools:
            ours = [{"type": "function", "function": tool.model_dump()} for tool in tools]
            params["tools"] = tool_calls.beside(params.get("tools"), ours)
        if schema := self.config.output_schema:
            # A config's own `response_format` wins, for the sake of vendors that take no schema.
            enforced = "response_format" not in params and schemas.spares_tools(self.config)
            if enforced and (adapted := schemas.for_openai(schema)):
                params["response_format"] = {"type": "json_schema", "json_schema": adapted}
            else:
                messages = schemas.in_words(schema, messages)
        return {"model": self.model, "messages": [*map(self._turn, messages)], **params}

    def _turn(self, message: Message) -> Json:
        turn: Json = message.plain
        if message.role == "tool":
            turn["tool_call_id"] = tool_calls.answered(message).id
        if message.tool_requests:
            turn["content"] = message.content or None
            turn["tool_calls"] = [*map(_call, message.tool_requests)]
            is_rebuilt = tool_calls.REBUILT in message.tool_requests[0].details
            if is_rebuilt and ".googleapis.com" in (self.config.url or ""):
                unsigned = {"google": {"thought_signature": tool_calls.NO_SIGNATURE}}
                turn["tool_calls"][0][EXTRA] = unsigned
        if message.images:
            turn["content"] = [*map(_part, message.parts)]
        for thought in message.thoughts if self.config.endpoint.replay_reasoning else ():
            if thought.details.get("type") in DETAIL_FIELDS:
                turn.setdefault("reasoning_details", []).append(_detail(thought))
            elif thought.id in REASONING_FIELDS:
                turn[thought.id] = joined([turn.get(thought.id), thought.content], "\n\n")
        return turn

    def read(self, body: Json) -> Completion:
        if not body.get("choices"):
            raise BadBody("The response holds no choices", body)
        choice = body["choices"][0]
        reason = choice.get("finish_reason")
        bad_call = bad_call_ending(reason, choice.get(NATIVE_REASON))
        if not bad_call and (reason in BROKEN_OFF or choice.get("error")):
            body = body | ({"error": choice["error"]} if choice.get("error") else {})
            raise BadBody(f"The provider broke off the reply ({reason})", body)
        message: Any = (choice.get("message") or {}) if bad_call else self.message(choice)
        refusal = message.get("refusal")
        field = next(filter(message.get, REASONING_FIELDS), None)
        reasoning = joined([_text(message.get(field))])
        thoughts = [*map(_thought, _details(message))]
        if reasoning and not thoughts:
            thoughts = [Thought(id=field, content=reasoning)]
        ending = CHAT_ENDINGS.get(reason, "complete")
        cap = self.config.max_output_tokens
        if not reason and tokens(body, "usage", "completion_tokens") == cap:
            ending = "truncated"
        return Completion(
            text=joined([_text(message.get("content")), refusal], "\n"),
            reasoning=reasoning or None,
            thoughts=tuple(thoughts),
            tool_requests=tuple(map(_request, _function_calls(message))),
            bad_call=bad_call,
            ending="refused" if refusal else ending,
            finish_reason=reason,
        )

    def message(self, choice: Json) -> Json:
        message: Json = choice["message"]
        return message

    def usage(self, body: Json) -> Usage | None:
        return chat_usage(body.get("usage") or nested(body, "x_groq", "usage"))


def _function_calls(message: Json) -> list[Json]:
    return [call for call in message.get("tool_calls") or () if nested(call, "function", "name")]


def _request(call: Json) -> ToolRequest:
    function = call["function"]
    details = {EXTRA: call[EXTRA]} if call.get(EXTRA) else {}
    arguments = function.get("arguments")
    arguments = joined([arguments]) if isinstance(arguments, str) else arguments
    return tool_calls.tool_request(call.get("id"), function["name"], arguments, details)


def _call(request: ToolRequest) -> Json:
    function = {"name": request.name, "arguments": tool_calls.arguments_text(request)}
    extra = {EXTRA: request.details[EXTRA]} if EXTRA in request.details else {}
    return {"id": request.id, "type": "function", "function": function} | extra


def _part(part: str | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part}


def _details(message: Json) -> list[Json]:
    details = message.get("reasoning_details")
    listed = details if isinstance(details, list) else []
    return [d for d in listed if isinstance(d, dict) and d.get("type") in DETAIL_FIELDS]


def _thought(detail: Json) -> Thought:
    content, signature = DETAIL_FIELDS[detail["type"]]
    return Thought(
        content=joined([detail.get(content)]),
        signature=detail.get(signature),
        id=detail.get("id"),
        details={key: detail[key] for key in ("type", "format", "index") if key in detail},
    )


def _detail(thought: Thought) -> Json:
    content, signature = DETAIL_FIELDS[str(thought.details["type"])]
    own = {"id": thought.id, content: thought.content or None, signature: thought.signature}
    return {key: value for key, value in (thought.details | own).items() if value is not None}


def _merged(pieces: list[Json]) -> list[Json]:
    """Join streamed pieces into reasoning blocks. A signature or encrypted data ends a block."""
    blocks: list[list[Json]] = []
    last = None
    for piece in pieces:
        if (place := (piece["type"], piece.get("index"))) != last:
            blocks.append([])
        blocks[-1].append(piece)
        last = None if piece.get(DETAIL_FIELDS[piece["type"]][1]) else place
    merged = []
    for block in blocks:
        content = DETAIL_FIELDS[block[0]["type"]][0]
        whole = {key: value for piece in block for key, value in piece.items() if value is not None}
        text = joined([piece.get(content) for piece in block])
        merged.append(whole | ({content: text} if text else {}))
    return merged


def _text(content: Any) -> str:
    """Return content as text. Some servers send a list of parts where OpenAI sends a string."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content if isinstance(content, str) else ""
