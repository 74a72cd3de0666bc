"""Decides what an error means. Its body outweighs its status, which vendors misuse."""

import json
import math
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from proctor.config.models import ModelConfig
from proctor.core.errors import clip
from proctor.core.files import Json
from proctor.core.replies import Completion, Usage
from proctor.providers.base import (
    Overflow,
    ProviderError,
    RateLimited,
    Rejected,
    TryAgain,
    Unexplained,
    Unusable,
)


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


# An overflow has many wordings, but nearly all name the prompt or the context, and an excess.
_PROMPT = r"\b(prompt|inputs?|messages?|conversation)\b"
_CONTEXT = "context.(length|window|limit|size)"
_EXCESS = r"(too.(long|large|big|many)|(longer|larger|greater) than|exceed)"
_SAME_SENTENCE = r'[^."]{0,80}'
TOO_LONG = _any_of(
    _PROMPT + _SAME_SENTENCE + "(too long|longer than)",
    f"{_PROMPT}.(length|tokens?){_SAME_SENTENCE}{_EXCESS}",
    rf"{_PROMPT} (\(\d+ tokens\) is )?{_EXCESS}",
    _EXCESS + _SAME_SENTENCE + f"({_CONTEXT}|model.token.limit)",
    _CONTEXT + _SAME_SENTENCE + f"({_EXCESS}|is only|overflow)",
    f"{_PROMPT}{_SAME_SENTENCE}{_CONTEXT}",
    f"max(imum)? ({_CONTEXT}|prompt length)",
    "(prompt|input|request|string).too.(long|large)",
    "too many (input|prompt) tokens",
    f"(token count|(number of|total) tokens){_SAME_SENTENCE}exceed",
    "`inputs` must have less than",
    "context (the )?overflow",
    "room in the (model's )?context",
    "exceeds the maximum number of tokens",
    "reduce the length of the (messages|prompt|input)",
    "range of input length",
    r"`inputs` tokens \+ `max_new_tokens`",
    # vLLM subtracts the prompt's length from the context's, and complains of what is left.
    r"max_(completion_)?tokens must be at least 1, got (-\d|0)",
)
# A slow or busy server may use the same words, so these rule out an overflow.
SLOW_OR_BUSY = _any_of(r"\b(took|taking|timed?.?out|queue|rate.limit|per.(sec|min|hour))")
OVER_ACCOUNT_LIMIT = _any_of("request too large.{0,200}tokens per (min|hour|day)")
FILTERED = _any_of(
    "content_filter",
    "(content|cyber|bio|misalignment)_policy",
    "data_inspection_failed",
    "invalid_prompt",
    "moderation",
)
BAD_KEY = _any_of(
    "api_key_invalid", "invalid_api_key", "authentication_error", "(incorrect|invalid) api.key"
)
NO_MONEY = _any_of(
    "insufficient_quota",
    "credit.balance",
    "spend_limit",
    "usage.limit",
    "billing_error",
    "arrearage",
    "organization_on_hold",
)
GEMINI_DAILY_QUOTA = _any_of(r'"quotaId": "[^"]*PerDay')
PERIOD = _any_of(
    r"(per|by|/).?(sec|min|hour)|\b[RT]P[SMH]\b",
    r"(?P<day>(per|by|/).?day|daily|\b[RT]PD\b|today's|(per|in|every) 24.?h)",
)
NO_MODEL = _any_of(
    "model_not_found", "model not (found|exist)", "not a valid model", "model identifier is invalid"
)
# Groq, Bedrock and Ollama parse the model's tool call themselves, and report a bad one as an error.
BAD_CALL = _any_of(
    '"code": "tool_use_failed"',
    "tool call validation failed",
    "invalid sequence as part of ToolUse",
    "error parsing tool call",
)
BAD_CALL_ENDING = _any_of("malformed_(function_call|tool_use)", "unexpected_tool_call")
"""The finish reasons that say the same, at Gemini, at Bedrock and at gateways to them."""
BAD_PARAMETER = _any_of("(unsupported|unknown|unrecognized).(parameter|value|request argument)")
# An error inside a 200 response has no status, so its name has to stand for one.
STATUS_OF_NAME = {
    429: _any_of('"(rate_limit_(exceeded|error)|too_many_requests(_error)?|throttlingException)"'),
    400: _any_of(r'"code": "(\w*image\w*|data_residency_mismatch)"', '"validationException"'),
}
CURES = {
    "daily_quota": "The daily quota is used up. Run the same command tomorrow, or raise the quota.",
    "no_credit": "The account is out of credit or over its spending limit. Add credit, or raise "
    "the limit.",
    "no_model": "Check model_name ({config.model_name}) and the address ({config.url}).",
}


class BadBody(Exception):
    """A response with status 200 that holds an error, or no whole reply."""

    def __init__(self, message: str, body: object = None) -> None:
        super().__init__(message)
        self.body = body


class BadToolCall(ProviderError):
    """The model wrote a tool call that the server refused. That is a reply, and not an outage."""

    def __init__(self, message: str, written: object) -> None:
        super().__init__(message)
        self.written = written
        """The call as the model wrote it, if the server says."""

    def as_reply(self, usage: Usage | None) -> Completion:
        problem = str(self)
        if self.written:
            problem += f" You wrote: {clip(str(self.written), 2000)}"
        return Completion(text="", bad_call=problem, usage=usage)


def bad_call_ending(*reasons: object) -> str | None:
    """Return what to tell the model, if a finish reason says that its tool call was not valid."""
    for reason in reasons:
        if BAD_CALL_ENDING.search(str(reason)):
            return f"The server reported {reason}."
    return None


def require_key(key: str, body: Any) -> Json:
    if isinstance(body, dict) and body.get(key) is not None:
        return body
    raise BadBody(f"The response has no {key}", body)


def classify(error: Exception, config: ModelConfig) -> ProviderError:
    """Turn whatever an SDK raised into the error that says what to do next."""
    import httpx2  # Scoring from Python imports this module, and needs no HTTP client.

    response = getattr(error, "response", None)
    status = response.status_code if isinstance(response, httpx2.Response) else None
    headers = dict(response.headers) if response and status else {}
    body = getattr(error, "body", None) or getattr(error, "details", None)
    details: Json = {"type": f"{type(error).__module__}.{type(error).__qualname__}"}
    if status:
        headers.pop("set-cookie", None)
        request_id = headers.get("x-request-id") or headers.get("request-id")
        details |= {"status_code": status, "request_id": request_id}
        details |= {"response": {"headers": headers}}
    if body is not None:
        details["body"] = body

    if status and status >= 300:
        failure = diagnose(status, body, headers, config)
    elif isinstance(body, dict) and (body.get("error") or not isinstance(error, BadBody)):
        failure = diagnose(200, body, headers, config)
    else:
        # OpenAI and Anthropic wrap the transport's error, and Gemini passes it on.
        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error
        failure = TryAgain(clip(config.redact(str(cause) or type(cause).__name__)))
        if isinstance(cause, httpx2.ConnectError):
            failure = TryAgain(f"Cannot connect to {config.url}: {failure}")
        failure.maybe_billed = True
    failure.details = details
    return failure


def diagnose(
    status: int, body: Any, headers: Mapping[str, str], config: ModelConfig
) -> ProviderError:
    """Build the error for a failed response. `status` is 200 if the response had begun well."""
    inner = body.get("error", body) if isinstance(body, dict) else body
    error = inner if isinstance(inner, dict) else {"message": inner}
    text = json.dumps(inner, default=str)[:20_000]  # Only the error: a body may hold model text.
    message = str(error.get("message") or error.get("detail") or inner or "no explanation")
    message = clip(config.redact(message))
    if BAD_CALL.search(text):  # First, since such an error quotes the model, who may say anything.
        bad_call = BadToolCall(message, error.get("failed_generation"))
        bad_call.maybe_billed = status == 200
        return bad_call
    message = (f"HTTP {status}: " if status != 200 else "Error inside a response: ") + message
    wait = retry_after(headers, text)
    code = _inner_status(error, text) if status == 200 else status
    meaning = _meaning(code, text, wait, config)
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))

    sentence = f"{message.rstrip('.')}."
    match meaning:
        case "too_long":
            return Overflow(f"The prompt is too long for this model. {message}")
        case "over_account_limit":
            return Rejected(
                f"The request is larger than the account's token limit. {sentence} "
                "Raise that limit at the provider, or lower the config's output cap."
            )
        case "filtered":
            return Rejected(f"The provider's filter blocked the prompt. {message}")
        case "bad_key":
            return Unusable(f"{sentence} {_sign_in_cure(config)}")
        case "daily_quota" | "no_credit" | "no_model":
            return Unusable(f"{sentence} {CURES[meaning].format(config=config)}")
        case "rate_limited":
            limited = RateLimited(message)
            limited.retry_after = wait
            return limited
    if retry or (retry is None and (meaning or code == 200)):
        # A gateway may have timed out while the model went on working, and billing.
        return TryAgain(message, maybe_billed=status in (200, 504, 524))
    settings = ("max_tokens", *config.body)
    named = any(re.search(rf"\b{re.escape(key)}\b", message) for key in settings)
    if named or error.get("param") not in (None, "messages", "input") or BAD_PARAMETER.search(text):
        unusable = Unusable(f"{sentence} Mend that setting in the config {config.name}.")
        unusable.is_about_setting = True
        return unusable
    return Unexplained(message)


def _inner_status(error: Json, text: str) -> int:
    """Return the status that an error inside a 200 stands for, or 200 if it does not say."""
    if isinstance(code := error.get("code"), int) and 400 <= code < 600:
        return code
    return next((status for status, names in STATUS_OF_NAME.items() if names.search(text)), 200)


def _is_daily(text: str) -> bool:
    """Return whether a daily limit was hit. Only the first period that is named counts.

    Any later one may be part of an offer to raise the limit.
    """
    period = PERIOD.search(text)
    return bool(GEMINI_DAILY_QUOTA.search(text) or (period and period["day"]))


def _meaning(code: int, text: str, wait: float | None, config: ModelConfig) -> str | None:
    for rule in config.endpoint.errors:
        if rule.status == code and rule.says.lower() in text.lower():
            return rule.means
    busy = code in (402, 429) or (code not in (400, 422) and SLOW_OR_BUSY.search(text))
    meanings = {
        "over_account_limit": OVER_ACCOUNT_LIMIT.search(text),
        "daily_quota": code in (200, 402, 403, 429) and _is_daily(text),
        "too_long": code == 413 or (not busy and TOO_LONG.search(text)),
        "filtered": code in (200, 400, 403) and FILTERED.search(text),
        "no_credit": (code == 402 and wait is None) or (code < 500 and NO_MONEY.search(text)),
        "bad_key": code in (401, 403) or (code < 500 and BAD_KEY.search(text)),
        "no_model": code in (404, 405) or NO_MODEL.search(text),
        "rate_limited": code in (402, 429),
        "try_again": code in (408, 409, 498) or code >= 500,
    }
    return next((meaning for meaning, fits in meanings.items() if fits), None)


def _sign_in_cure(config: ModelConfig) -> str:
    if config.is_federated:
        return "Check that the federated service account may use this workspace and model."
    if config.key_variable:
        return f"Check the key in {config.key_variable}, and that it may use this model."
    if config.endpoint.api == "bedrock" and not config.api_key():
        return "Check the AWS credentials, and that they may invoke this model in this region."
    if config.api_key():
        return f"Check the api_key of {config.name}, and that it may use this model."
    return f"Set api_key_env of {config.name} to the name of the variable that holds the key."


def retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Return the seconds to wait, from either header or from Gemini's RetryInfo."""
    delay = re.search(r'"retryDelay": "([\d.]+)s"', body)
    forms: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(delay[1] if delay else ""),
    )
    for read in forms:
        try:
            if math.isfinite(seconds := read()):
                return max(seconds, 0)
        except (KeyError, ValueError, OverflowError):
            continue
    return None
