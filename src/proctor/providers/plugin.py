"""A user's own provider."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence

from proctor.config import plugins
from proctor.config.models import ModelConfig
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.replies import Completion, Message
from proctor.providers import awake
from proctor.providers.base import Hung, Provider, ProviderError, Request, Unusable

GROUP = "proctor.providers"


class SimpleProvider(ABC):
    """A provider that needs only `reply`. The engine paces, retries, prices and journals it."""

    operation = "plugin.reply"
    supports_tools = False
    """Set this if `reply` offers `config.function_tools` and fills in `tool_requests`."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    @abstractmethod
    async def reply(self, request: Request) -> Completion | str:
        """Make one try. On failure, raise TryAgain, RateLimited, Rejected or Unusable."""

    def payload(self, messages: Sequence[Message]) -> Json:
        return {"messages": [message.plain for message in messages]}

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        try:
            async with awake.Timeout(request.timeout):
                said = await self.reply(request)
            completion = said if isinstance(said, Completion) else Completion(text=said)
        except ProviderError:
            raise
        except TimeoutError:
            raise Hung(f"No reply in {request.timeout:g} s.", maybe_billed=True) from None
        except Exception as error:
            raise Unusable(self.config.redact(plugins.blame(error)), maybe_billed=True) from error
        return completion, completion.model_dump(mode="json")

    async def aclose(self) -> None:
        return


def connect(config: ModelConfig) -> Provider:
    kind = plugins.load(config.endpoint.api, GROUP, lambda k: hasattr(k, "complete"), "provider")
    if issubclass(kind, SimpleProvider) and not inspect.iscoroutinefunction(kind.reply):
        # Check now, since finding out during a call would waste a paid reply.
        raise ProctorError(f"{config.endpoint.api}: make {kind.__name__}.reply an `async def`.")
    with plugins.own_code():
        provider: Provider = kind(config)
    return provider
