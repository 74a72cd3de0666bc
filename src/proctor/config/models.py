"""A model config, and the settings of the endpoint that serves it."""

import ipaddress
import math
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from proctor.config import federation
from proctor.config.kwargs import OUTPUT_CAPS, check_kwargs, service_tiers
from proctor.config.plugins import is_file
from proctor.config.pricing import USUAL_MULTIPLIERS, Pricing
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.keys import keys_in_url, redact
from proctor.core.options import Lower
from proctor.core.redaction import keys_in, public, sealed
from proctor.core.replies import Cost, ToolSpec, Usage
from proctor.core.schema import Strict

_ALIASES = {"google": "gemini", "llamacpp": "llama.cpp", "llama-cpp": "llama.cpp"}
CREDENTIAL_KEYS = ("extra_headers", "extra_query")
# These choose how a request is sent. They do not change the reply, and are not in the body.
TRANSPORT_KEYS = ("stream", "background", "batch", "timeout", *CREDENTIAL_KEYS)
_REASONING_KEYS = {"reasoning", "reasoning_effort", "thinking", "thinking_config", "output_config"}


def provider_name(name: object) -> str:
    lowered = str(name).strip().lower()
    return _ALIASES.get(lowered, lowered)


def _check_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a whole address, such as http://localhost:8000/v1.")
    if parts.password:
        raise ValueError("take the password out of the address, and use api_key_env.")
    return url.strip().rstrip("/")


def _check_variable(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("give the name of the variable that holds the key, not the key itself.")
    return name


Url = Annotated[str, AfterValidator(_check_url)]
Variable = Annotated[str, AfterValidator(_check_variable)]


class RateLimit(Strict):
    """At most `rate` requests, and so many tokens, in any `period` seconds (0: no limit)."""

    rate: PositiveFloat = 400
    period: float = 60
    capacity: PositiveFloat = 1
    tokens: PositiveInt | None = None
    input_tokens: PositiveInt | None = None
    output_tokens: PositiveInt | None = None
    strict_tokens: bool = True
    """If true, reserve each request's worst case. If false, reserve the longest reply so far."""


class ErrorRule(Strict):
    """What an HTTP status means at a vendor that uses it in an unusual way."""

    status: int
    says: str = ""
    means: Literal["rate_limited", "try_again", "too_long", "filtered", "no_credit", "bad_key"]


class Endpoint(RateLimit):
    """A provider's row in provider_config.yml."""

    api: Annotated[str, AfterValidator(lambda a: a if is_file(a) else a.strip().lower())] = "openai"
    base_url: Url | None = None
    base_url_env: Variable | None = None
    base_path: str = ""
    api_key_env: Variable | None = None
    key_optional: bool = False
    self_hosted: bool = False
    prompt_cache: bool = True
    retired: str | None = None
    pricing: Pricing | None = None
    multipliers: dict[str, PositiveFloat] = Field(default_factory=dict)
    account_tiers: dict[str, str] = Field(default_factory=dict)
    params: dict[str, JsonValue] = Field(default_factory=dict)
    model_suffix: str = ""
    output_cap: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    caps_without_reasoning: tuple[str, ...] = ()
    replay_reasoning: bool = True
    encrypts_reasoning: bool = False
    bill_field: str | None = None
    bill_unit: PositiveFloat = 1
    errors: tuple[ErrorRule, ...] = ()
    max_concurrency: PositiveInt | None = None
    batch_price: PositiveFloat | None = None
    batch_size: PositiveInt | None = None
    poll_interval: PositiveFloat = 2
    request_timeout: PositiveFloat = 1800
    reasoning_timeout: PositiveFloat = 3600
    retry_backoff: PositiveFloat = 0.5
    rate_limit_patience: PositiveFloat = 900
    circuit_breaker_threshold: PositiveInt = 5
    circuit_breaker_recovery: PositiveFloat = 60


class ModelConfig(Strict):
    """An entry of models.yml. Keys that are not named here are gathered in `kwargs`."""

    name: str
    model_name: str
    provider: Annotated[str, BeforeValidator(provider_name)]
    pricing: Pricing | None = None
    api_key_env: Variable | None = None
    api_type: Annotated[Literal["chat_completions", "responses"], Lower] = "chat_completions"
    base_url: Url | None = None
    rate_limit: RateLimit | None = None
    context_window: PositiveInt | None = None
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    endpoint: Endpoint = Endpoint()
    _key: str | None = PrivateAttr(None)
    """A key that came with the config. Being private, it is in no dump and no repr."""
    _tools: tuple[ToolSpec, ...] = PrivateAttr(())
    _output_schema: Json | None = PrivateAttr(None)
    _defaults: Json = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _gather_kwargs(cls, entry: Any) -> Any:
        if not isinstance(entry, dict) or not isinstance(entry.get("kwargs") or {}, dict):
            return entry
        merged = {key: value for key, value in entry.items() if key != "kwargs"}
        merged |= entry.get("kwargs") or {}
        own = {key: merged.pop(key) for key in cls.model_fields if key in merged}
        if "api_key" in merged:
            raise ValueError("move api_key to .env, and name its variable in api_key_env.")
        for key in merged:
            if str(key).lower() in ("price", "prices", "pricings"):
                raise ValueError(f"write {key} as pricing.")
            if str(key).lower().replace("-", "_") in cls.model_fields:
                raise ValueError(f"write {key} as {key.lower().replace('-', '_')}.")
        return own | {"kwargs": check_kwargs(merged)}

    def __copy__(self) -> Self:
        """Copy the config without its cached properties, since the copy is about to be changed."""
        config = super().__copy__()
        for name in vars(self).keys() - type(self).model_fields.keys():
            del vars(config)[name]
        return config

    def with_key(self, key: str | None) -> "ModelConfig":
        config = self.model_copy()
        config._key = key
        return config

    def with_defaults(self, defaults: Json) -> "ModelConfig":
        """Return the config with settings that Proctor chose. A value of None is not sent."""
        kwargs = {key: value for key, value in self.kwargs.items() if key not in defaults}
        kwargs |= {key: value for key, value in defaults.items() if value is not None}
        api_type = kwargs.pop("api_type", self.api_type)
        config = self.model_copy(update={"kwargs": kwargs, "api_type": api_type})
        config._defaults = defaults
        return config

    @cached_property
    def defaults(self) -> Json:
        """The settings that the user left to Proctor. A config from a file has none."""
        return self._defaults

    @cached_property
    def default_cap(self) -> int | None:
        """The output cap, if Proctor chose it. Such a cap may be lowered to suit the server."""
        return next(filter(None, map(self._defaults.get, OUTPUT_CAPS)), None)

    def offering(self, tools: Sequence[ToolSpec], output_schema: Json | None) -> "ModelConfig":
        """Return the config for a call that has tools, or must answer in a given shape."""
        if not (tools or output_schema):
            return self
        config = self.model_copy()
        config._tools = tuple(tools)
        config._output_schema = output_schema
        return config

    @cached_property
    def function_tools(self) -> tuple[ToolSpec, ...]:
        return self._tools

    @cached_property
    def output_schema(self) -> Json | None:
        """The JSON Schema that the reply's text must follow."""
        return self._output_schema

    def with_params(self, params: Json | None) -> "ModelConfig":
        """Lay one call's own parameters over the config's."""
        if not params:
            return self
        if fixed := params.keys() & {*TRANSPORT_KEYS, *type(self).model_fields}:
            raise ProctorError(f"A call's params cannot set {min(fixed)}. Put it in the config.")
        replaced = OUTPUT_CAPS if params.keys() & {*OUTPUT_CAPS} else ()
        kept = {key: value for key, value in self.kwargs.items() if key not in replaced}
        try:
            config = self.model_copy(update={"kwargs": kept | check_kwargs(params)})
        except ValueError as error:
            raise ProctorError(f"In a call's params, {error}") from None
        config._defaults = {k: v for k, v in self._defaults.items() if k not in replaced}
        return config

    @cached_property
    def params(self) -> Json:
        """The settings that shape the reply."""
        return {key: value for key, value in self.kwargs.items() if key not in TRANSPORT_KEYS}

    @property
    def public_kwargs(self) -> Json:
        """`kwargs` as it may be stored: with no headers or query, and with keys hidden."""
        return dict(sealed({k: v for k, v in self.kwargs.items() if k not in CREDENTIAL_KEYS}))

    @cached_property
    def body(self) -> Json:
        """The request's settings: the provider's defaults, then `params`, then `extra_body`."""
        params = dict(self.params)
        extra_body = params.pop("extra_body", None) or {}
        return self.endpoint.params | params | extra_body

    @cached_property
    def job_kind(self) -> str | None:
        return next((kind for kind in ("batch", "background") if self.kwargs.get(kind)), None)

    @property
    def is_agent(self) -> bool:
        return self.endpoint.api in ("claude-agent", "codex")

    @cached_property
    def max_output_tokens(self) -> int | None:
        caps = map(self.body.get, OUTPUT_CAPS)
        return max((cap for cap in caps if isinstance(cap, int) and cap > 0), default=None)

    @property
    def url(self) -> str | None:
        """Where requests go; None for a provider that runs on this machine."""
        override = os.environ.get(self.endpoint.base_url_env or "", "").strip().rstrip("/")
        url = self.base_url or override or self.endpoint.base_url
        if url and not url.endswith("/v1"):
            url += self.endpoint.base_path
        return url and url.replace("{region}", aws_region() or "{region}")

    @property
    def limit(self) -> RateLimit:
        return self.rate_limit or self.endpoint

    @cached_property
    def timeout(self) -> float:
        """How many seconds of silence mean that a request hangs."""
        if isinstance(own := self.kwargs.get("timeout"), int | float):
            return own
        reasons = _REASONING_KEYS & self.body.keys()
        return self.endpoint.reasoning_timeout if reasons else self.endpoint.request_timeout

    @property
    def key_variable(self) -> str | None:
        if self._key or self.is_federated:
            return None
        # A vendor's key must not go to another address unless the entry itself asks for that.
        usual = None if self.base_url else self.endpoint.api_key_env
        unset = self.endpoint.key_optional and not os.environ.get(usual or "", "").strip()
        return self.api_key_env or (None if unset else usual)

    @property
    def is_own_server(self) -> bool:
        """Whether this is a server such as vLLM that needs no key, and so cannot bill anyone."""
        if not self.endpoint.self_hosted:
            return False
        has_credentials = any(map(self.kwargs.get, CREDENTIAL_KEYS)) or self.secrets
        return not (self._key or self.key_variable or has_credentials)

    @property
    def is_federated(self) -> bool:
        return not self._key and federation.is_selected(self.provider)

    def api_key(self) -> str | None:
        """Return the key, or None if none is needed. Raise if signing in cannot work."""
        if self.is_federated:
            federation.identifiers()
        if not (variable := self.key_variable):
            return self._key
        key = os.environ.get(variable, "").strip()
        if not key:
            raise ProctorError(f"{self.name} needs a key. Set {variable}, in the shell or in .env.")
        if not (key.isascii() and key.isprintable()):
            raise ProctorError(f"{variable} holds a character that no key has. Paste it again.")
        return key

    @property
    def secrets(self) -> list[str]:
        """The credentials to hide in text. A short dummy key, such as "x", would match anything."""
        secrets = [self._key or os.environ.get(self.key_variable or "", "").strip()]
        secrets += keys_in(self.endpoint.params | self.params)
        secrets += keys_in_url(self.url or "")
        query = parse_qsl(urlsplit(self.url or "").query)
        secrets += [value for name, value in query if public({name: value})[name] != value]
        for part in CREDENTIAL_KEYS:
            values = self.kwargs.get(part)
            if isinstance(values, dict):
                secrets += [word for value in values.values() for word in str(value).split()[-1:]]
        return [secret for secret in secrets if len(secret) >= 8]

    def redact(self, text: str) -> str:
        """Remove this config's credentials from text. Servers quote them in error messages."""
        return redacted(self.secrets, text)

    @cached_property
    def multipliers(self) -> dict[str, float]:
        """The factor on the standard price for each service tier whose price is known."""
        own = self.pricing.multipliers if self.pricing else {}
        return USUAL_MULTIPLIERS | self.endpoint.multipliers | own

    @property
    def requested_tiers(self) -> tuple[str, ...]:
        return service_tiers(self.body, {})

    @cached_property
    def dearest_tiers(self) -> tuple[str, ...]:
        """The service tiers to budget for: any that the account may apply, and no discount."""
        possible = service_tiers(self.body, self.endpoint.account_tiers)
        return tuple(tier for tier in possible if self.multipliers.get(tier, 1) >= 1)

    @cached_property
    def dearest_prices(self) -> Pricing | None:
        return self.prices(self.job_kind, self.dearest_tiers)

    def prices(self, job_kind: str | None, tiers: Sequence[str] = ()) -> Pricing | None:
        """Return the prices in that kind of job and those service tiers, or None if unknown."""
        pricing = self.pricing
        multipliers = self.multipliers
        if not pricing or pricing.is_free:
            return pricing
        if not multipliers.keys() >= set(tiers):
            return None
        if "claude" in self.model_name.lower() or self.provider == "anthropic":
            cache = self.body.get("cache_control")
            for_an_hour = isinstance(cache, dict) and cache.get("ttl") == "1h"
            pricing = pricing.with_claudes_cache_rates(for_an_hour=for_an_hour)
        if self.is_agent:  # Its usage is a sum over calls, which is not the size of any prompt.
            pricing = pricing.model_copy(update={"tiers": ()})
        factors = {tier: multipliers[tier] for tier in tiers}
        if job_kind == "batch":  # A batch replaces every other tier but the region's surcharge.
            factors = {"batch": self.endpoint.batch_price or 1, "us": factors.get("us", 1)}
        factor = math.prod(factors.values())
        return pricing if factor == 1 else pricing.times(factor)

    def cost(
        self, usage: Usage | None, job_kind: str | None = None, tiers: Sequence[str] = ()
    ) -> Cost | None:
        """Price a reply, given its `Completion.tiers`. None if the usage or price is unknown."""
        prices = self.prices(job_kind, tiers)
        if prices and prices.is_free:
            return Cost()
        return prices.cost(usage) if prices and usage else None


def redacted(secrets: Sequence[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[key]")
    return redact(text)


def aws_region() -> str:
    return (os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "").strip()


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
