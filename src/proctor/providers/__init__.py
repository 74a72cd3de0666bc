"""The providers, one wire format in each file. An SDK is imported only when a config needs it."""

import logging
import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

from proctor.config import model_facts, plugins, registry
from proctor.config.models import ModelConfig, is_loopback
from proctor.core.errors import ProctorError, suggest
from proctor.providers import plugin
from proctor.providers.base import Provider

if TYPE_CHECKING:
    from proctor.providers.jobs import Jobs

# Provider classes, by the `api` in provider_config.yml, or by that and the config's `api_type`.
APIS = {
    "openai": "proctor.providers.openai_chat:Chat",
    "openai/responses": "proctor.providers.openai_responses:Responses",
    "anthropic": "proctor.providers.anthropic_messages:Messages",
    "gemini": "proctor.providers.gemini:Gemini",
    "bedrock": "proctor.providers.bedrock:Converse",
    "claude-agent": "proctor.providers.agents.claude:ClaudeAgent",
    "codex": "proctor.providers.agents.codex:Codex",
    "replay": "proctor.providers.replay:Replay",
    **registry.providers(),
}
# Job classes, by the same keys and the kind of job.
JOBS = {
    ("openai", "batch"): "proctor.providers.openai_wire:Batches",
    ("openai/responses", "background"): "proctor.providers.openai_responses:Background",
    ("anthropic", "batch"): "proctor.providers.anthropic_messages:Batches",
    ("gemini", "batch"): "proctor.providers.gemini_batches:Batches",
}
# These APIs validate their settings when they are built, so `check` builds them. The others pass
# any setting on, so importing their SDKs early would only cost time.
CHECKED_WHEN_BUILT = {"gemini", "bedrock", "claude-agent", "codex", "replay"}
TAKE_TOOLS = {"openai", "openai/responses", "anthropic", "gemini", "bedrock"}
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def import_path(config: ModelConfig) -> str:
    api = config.endpoint.api
    if api in APIS:
        return APIS.get(f"{api}/{config.api_type}", APIS[api])
    if plugins.exists(api, plugin.GROUP):
        return "proctor.providers.plugin:connect"
    place = f"provider_config.yml, provider {config.provider}"
    raise ProctorError(f"{place}: there is no api {api}. {suggest(api, APIS)}")


def check(config: ModelConfig) -> None:
    """Refuse now what the provider would refuse once the run has begun. Nothing is sent."""
    import_path(config)
    if config.endpoint.retired and not config.base_url:
        raise ProctorError(f"Config {config.name}: {config.endpoint.retired}")
    config.api_key()
    _warn_of_shutdown(config.provider, config.model_name)
    url = config.url or ""
    if config.is_federated and url.startswith("http:") and not is_loopback(url):
        raise ProctorError(
            f"Config {config.name}: an identity token may only go to an https address."
        )
    _check_headers(config)
    if config.function_tools and not _supports_tools(config):
        raise ProctorError(
            f"Config {config.name}: {config.provider} cannot call tools. Use a provider that can."
        )
    if config.job_kind:
        _jobs_path(config, config.job_kind)
    if config.endpoint.api in CHECKED_WHEN_BUILT or config.endpoint.api not in APIS:
        connect(config)


@cache  # Once is enough, however many runs use the model.
def _warn_of_shutdown(provider: str, model_name: str) -> None:
    if day := model_facts.shutdown_date(provider, model_name):
        warning = "%s's shutdown date for %s is %s. A run cannot be resumed or repeated after it."
        logging.getLogger(__name__).warning(warning, provider, model_name, day)


def _supports_tools(config: ModelConfig) -> bool:
    if config.endpoint.api in APIS:
        return config.endpoint.api in TAKE_TOOLS
    return bool(getattr(connect(config), "supports_tools", False))


def _check_headers(config: ModelConfig) -> None:
    """Refuse a header that HTTP cannot carry. The client's own error would pass for an outage."""
    headers: Any = config.kwargs.get("extra_headers") or {}
    for name, value in headers.items():
        plain = value.isascii() and value.isprintable() and value == value.strip()
        if not (plain and HEADER_NAME.fullmatch(name)):
            raise ProctorError(
                f"Config {config.name}: HTTP cannot carry extra_headers.{name}. Write it in plain "
                "ASCII, with no space in its name or at the ends of its value."
            )


def jobs_api(config: ModelConfig, kind: str) -> "type[Jobs[Any]]":
    api: type[Jobs[Any]] = pkgutil.resolve_name(_jobs_path(config, kind))
    return api


def _jobs_path(config: ModelConfig, kind: str) -> str:
    api = config.endpoint.api
    path = JOBS.get((f"{api}/{config.api_type}", kind)) or JOBS.get((api, kind))
    if not path:
        cure = (
            f"Set api_type: responses, or remove `{kind}`"
            if api == "openai"
            else f"Remove `{kind}`"
        )
        raise ProctorError(f"Config {config.name}: this API has no {kind} mode. {cure}.")
    if kind == "batch" and not config.endpoint.batch_price:
        raise ProctorError(
            f"Config {config.name}: if {config.provider} takes batches, set its batch_price in "
            "provider_config.yml (0.5 for half price)."
        )
    return path


def connect(config: ModelConfig) -> Provider:
    """Build the config's provider. Nothing is sent yet."""
    provider: Provider = _provider_class(import_path(config))(config)
    return provider


@cache
def _provider_class(path: str) -> Any:
    """Import a provider and its SDK, in a thread, whose stack is shallow.

    At some depths of the stack, CPython maps and frees memory for each call. At that of a run,
    OpenAI's SDK would take half as long again to import.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(pkgutil.resolve_name, path).result()
