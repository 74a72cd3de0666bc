"""Reads a program's request: which model it is for, how it is known, and what it can cost."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from proctor.calls.client import ModelClient
from proctor.config import model_facts
from proctor.config.kwargs import OUTPUT_CAPS
from proctor.config.models import ModelConfig
from proctor.core.errors import clip, some
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.replies import Message
from proctor.gateway.routes import CHAT, COMPLETIONS, RESPONSES, Route, route_of, with_kwargs
from proctor.gateway.turns import messages_of

LABELS = ("metadata", "client_metadata", "user", "safety_identifier", "prompt_cache_key")
"""These do not shape the reply, and agents fill them with ids that are new in each run."""
CONTENT = ("model", "messages", "input", "prompt", "system", "instructions", "stream")
NOT_SETTINGS = ("batch", "background", "timeout", "extra_body", "extra_headers", "extra_query")
"""In a config, these keys mean something to Proctor. In a body they do not."""
BILLED_TOOLS = (
    *("web_search", "web_fetch", "file_search", "code_execution", "code_interpreter"),
    *("image_generation", "advisor", "mcp", "x_search"),
)
"""How the types begin of the tools that a provider runs itself, and bills."""
STORED_INPUT = ("previous_response_id", "conversation")
LARGEST_CONTEXT = 1_050_000
"""Tokens that a provider may have stored for a request, unless the config says otherwise."""


class Refusal(Exception):
    """The gateway does not send this request."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


@dataclass
class Asked:
    """A request that the gateway will answer."""

    route: Route
    role: str
    client: ModelClient
    body: Json
    content: bytes
    """The body, as it came."""
    hash: str
    changes: Json = field(default_factory=dict)
    """What is sent in addition to the body, or in place of its model's name."""

    @property
    def choices(self) -> int:
        """How many replies the request is billed for."""
        each = max(_count(self.body.get("n")), _count(self.body.get("best_of")), 1)
        prompts = self.body.get("prompt")
        if isinstance(prompts, list) and prompts and not isinstance(prompts[0], int):
            return each * len(prompts)
        return each

    @property
    def has_output_cap(self) -> bool:
        body = self.body | self.changes
        return any(body.get(key) is not None for key in OUTPUT_CAPS)

    def messages(self) -> list[Message]:
        stored = 0
        if any(map(self.body.get, STORED_INPUT)):
            stored = self.client.config.context_window or LARGEST_CONTEXT
        return messages_of(self.body, stored)

    def settings(self) -> Json:
        """Return what in the request decides its price, and bounds its cost."""
        config = self.client.config
        body = self.body | self.changes
        left_out = {*CONTENT, *NOT_SETTINGS, *OUTPUT_CAPS}
        kwargs = {key: value for key, value in body.items() if key not in left_out}
        kwargs["n"] = self.choices
        kwargs["tools"] = _billed_tools(body.get("tools"))
        if not isinstance(kwargs.get("reasoning"), dict):
            kwargs.pop("reasoning", None)
        if caps := [body[key] for key in OUTPUT_CAPS if _count(body.get(key))]:
            kwargs["max_output_tokens"] = max(caps)
        elif self.route is COMPLETIONS and body.get("max_tokens") == 0:  # It only scores a prompt.
            kwargs["max_output_tokens"] = 1
        else:
            kwargs["max_output_tokens"] = models_cap(config)
        return kwargs

    def config(self, settings: Json) -> ModelConfig:
        """Return the model's config with the request's `settings`."""
        api_type = "responses" if self.route is RESPONSES else "chat_completions"
        return with_kwargs(self.client.config, settings).model_copy(update={"api_type": api_type})


def read(route: Route, content: bytes, clients: Mapping[str, ModelClient]) -> Asked:
    """Read a request's body. Raise Refusal if it cannot be sent."""
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_json", "The request's body is not a JSON object.")
    role = _role_of(body.get("model"), clients)
    client = clients[role]
    config = client.config
    if config.endpoint.api != route.api:
        raise Refusal(
            400,
            "unsupported_api",
            f"The provider of {config.name} is not asked by {route.title}, and Proctor's gateway "
            "does not translate between APIs. Have the program use the provider's own.",
        )
    if body.get("background"):
        message = "Proctor's gateway runs no background requests. Leave out `background`."
        raise Refusal(400, "unsupported_parameter", message)
    shaping = {key: value for key, value in body.items() if key not in (*LABELS, "model")}
    hashed = digest([route.path, config.provider, config.model_name, shaping])
    return Asked(route, role, client, body, content, hashed, _changes(route, body, client))


def add_settings(asked: Asked) -> None:
    """Have a request sent with all that its config would add to a request of Proctor's own."""
    config = asked.client.config
    if asked.route is not route_of(config):
        message = f"The settings of {config.name} are not for {asked.route.title}."
        raise Refusal(400, "unsupported_api", message)
    payload = asked.client.provider.payload([Message(role="user", content="?")])
    left_out = {*CONTENT, *NOT_SETTINGS, "stream_options"}
    settings = {key: value for key, value in payload.items() if key not in left_out}
    asked.changes |= settings | (payload.get("extra_body") or {})


def models_cap(config: ModelConfig) -> int:
    """Return the most that the model can write in one reply."""
    cap = model_facts.output_cap(config.provider, config.model_name)
    return min(cap, config.context_window or cap)


def _role_of(model: object, clients: Mapping[str, ModelClient]) -> str:
    """Find a model by its config's name, or else by its name at the provider."""
    by_name = [role for role, client in clients.items() if client.config.name == model]
    by_model = [role for role, client in clients.items() if client.config.model_name == model]
    if roles := by_name or by_model:
        return roles[0]
    served = some(sorted({client.config.model_name for client in clients.values()}), 8)
    message = f"Proctor's gateway does not serve the model {clip(str(model), 80)}, only {served}."
    raise Refusal(404, "model_not_found", message)


def _changes(route: Route, body: Json, client: ModelClient) -> Json:
    config = client.config
    changes: Json = {}
    suffix = config.endpoint.model_suffix
    model = config.model_name.removesuffix(suffix) + suffix
    if body["model"] != model:
        changes["model"] = model
    options = body.get("stream_options") or {}
    may_lack_usage = route in (CHAT, COMPLETIONS) and body.get("stream")
    if may_lack_usage and isinstance(options, dict) and not options.get("include_usage"):
        changes["stream_options"] = options | {"include_usage": True}
    # Completions has a small cap by default, which the config's would raise.
    has_cap = route is COMPLETIONS or any(body.get(key) is not None for key in OUTPUT_CAPS)
    is_users_cap = config.max_output_tokens and not config.default_cap
    if is_users_cap and not has_cap and client.gate.has_hard_cap:
        changes[route.cap_key or config.endpoint.output_cap] = config.max_output_tokens
    return changes


def _billed_tools(tools: Any) -> list[Any]:
    listed = [tool for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
    return [tool for tool in listed if str(tool.get("type")).startswith(BILLED_TOOLS)]


def _count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0
