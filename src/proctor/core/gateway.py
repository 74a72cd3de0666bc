"""How another program reaches a gateway."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from proctor.core.replies import Reply

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Served:
    """What a program must know of a model to ask it."""

    name: str
    path: str | None
    """The path of the API that its config uses, or None if the gateway does not serve that."""
    context_window: int | None


@dataclass(frozen=True)
class Address:
    """Where a gateway listens. For a container that knows the host by a name, replace `host`."""

    host: str
    port: int
    key: str
    """A made-up key, which works only there and only while the gateway is open."""
    models: Mapping[str, Served] = field(default_factory=dict, compare=False)
    """The models, by role."""
    replies: Mapping[str, Reply] = field(default_factory=dict, compare=False, repr=False)
    """The replies that the program has had so far, whether bought or replayed."""
    open_requests: Collection[object] = field(default=(), compare=False, repr=False)
    """The requests whose answers have not ended."""

    @property
    def url(self) -> str:
        """The base address for Anthropic's clients. OpenAI's need `/v1` after it."""
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that send the vendors' SDKs, and LiteLLM, to the gateway."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_BASE": f"{self.url}/v1",
            "OPENAI_API_KEY": self.key,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_BASE": self.url,
            "ANTHROPIC_API_KEY": self.key,
        }
