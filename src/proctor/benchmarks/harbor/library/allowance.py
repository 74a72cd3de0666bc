"""What an agent may ask through its attempt's gateway, and for how long."""

import math
from contextvars import ContextVar
from dataclasses import dataclass

from harbor.models.model_api_format import ModelApiFormat
from harbor.trial.errors import AgentTimeoutError

from proctor.core.errors import ProctorError
from proctor.core.gateway import Address
from proctor.core.record import is_out_of_budget
from proctor.core.results import Spend

FORMATS = {
    "/v1/chat/completions": ("openai", ModelApiFormat.OPENAI_CHAT_COMPLETIONS),
    "/v1/responses": ("openai", ModelApiFormat.OPENAI_RESPONSES),
    "/v1/messages": ("anthropic", ModelApiFormat.ANTHROPIC_MESSAGES),
}
PATIENCE = 30 * 24 * 3600
"""Seconds that LiteLLM waits for the gateway, which has the timeouts and the retries."""


@dataclass
class Allowance:
    """An agent's time is that of the model's replies and of its own work."""

    address: Address
    max_cost: float | None
    deadline: float = math.inf
    worked: float = 0
    ending: str | None = None

    @property
    def seconds(self) -> float:
        replies = self.address.replies.values()
        return self.worked + sum((reply.ended - reply.started).total_seconds() for reply in replies)

    @property
    def is_spent(self) -> bool:
        return is_out_of_budget(map(Spend.of, self.address.replies.values()), self.max_cost)

    @property
    def is_late(self) -> bool:
        # A wait that was cut to the time left can add up to a hair less than the deadline.
        return round(self.deadline - self.seconds, 6) <= 0

    def check_time(self) -> None:
        if self.is_late:
            self.ending = "out_of_time"
            raise AgentTimeoutError("The agent ran out of time.")

    def check_cost(self) -> None:
        if self.is_spent:
            self.ending = "out_of_budget"
            raise AgentTimeoutError("The agent reached --max-task-cost.")  # Harbor grades this.


allowance: ContextVar[Allowance] = ContextVar("allowance")


def format_of(address: Address) -> tuple[str, ModelApiFormat]:
    """Return LiteLLM's provider for the main model, and Harbor's name for its API."""
    model = address.models["main"]
    if model.path not in FORMATS:
        raise ProctorError(
            f"The agent cannot ask {model.name} by its config's API. Use a config for Chat "
            "Completions, Responses or Anthropic's Messages."
        )
    return FORMATS[model.path]
