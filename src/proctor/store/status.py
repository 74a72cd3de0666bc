"""A run's progress, as it is shown while the run goes and kept in its folder afterwards."""

from typing import Literal

from pydantic import BaseModel

State = Literal[
    "starting", "running", "stopping", "done", "incomplete", "stopped", "interrupted", "killed"
]
KILLED = "The process was killed or crashed. These are the last figures it reported."


class Budget(BaseModel):
    """A rate limit, and how much of it was used in the last period."""

    key: str
    name: str
    rate: float
    period: float
    requests: int
    token_share: float | None = None
    slowed_to: float | None = None
    """Requests a second, while 429s hold the pace down."""
    paused: float = 0.0


class Projection(BaseModel):
    """What the rest of a run is likely to cost, going by its finished tasks."""

    dollars: float
    error: float | None
    """The standard error, or None if there is only one task to go by."""
    tasks: int
    """How many finished tasks the projection rests on."""
    worst: float | None


class Status(BaseModel):
    run_id: str
    config: str
    provider: str
    state: State = "starting"
    reason: str | None = None
    """Why the run stopped early."""
    total: int
    done: int
    """Complete tasks, whichever run completed them."""
    queued: int
    """Tasks that this run set out to do."""
    handled: int = 0
    in_flight: int = 0
    errors: int = 0
    """Failed calls, whether or not a retry then succeeded."""
    replies: int = 0
    spent: float = 0.0
    unpriced: int = 0
    budget: Budget | None = None
    projection: Projection | None = None
    started: float
    updated: float

    @property
    def is_live(self) -> bool:
        return self.state in ("starting", "running", "stopping")

    @property
    def seconds_left(self) -> float | None:
        if self.state != "running" or not self.handled:
            return None
        return (self.updated - self.started) / self.handled * (self.queued - self.handled)

    @staticmethod
    def merged(twins: list["Status"]) -> "Status":
        """Combine the statuses of several processes that work in one folder."""
        widest = max(twins, key=lambda status: (status.total, -status.started))
        summed = ("handled", "in_flight", "errors", "replies", "spent", "unpriced")
        update = {name: sum(getattr(twin, name) for twin in twins) for name in summed}
        others = sum(twin.handled for twin in twins if twin is not widest)
        update["done"] = min(widest.done + others, widest.total)
        update["handled"] = min(update["handled"], widest.queued)
        return widest.model_copy(update=update)

    def after(self, earlier: "Status") -> "Status":
        """Return this round's status with the errors and spend of earlier rounds added."""
        summed = ("errors", "replies", "spent", "unpriced")
        return self.model_copy(update={n: getattr(self, n) + getattr(earlier, n) for n in summed})

    def mark_killed(self) -> None:
        """Record that the run's process is gone, unless the run had already ended."""
        if self.is_live:
            self.state = "killed"
            self.in_flight = 0
            self.reason = KILLED

    @property
    def lost_a_process(self) -> bool:
        """Whether the run's process or a helping one was killed, so that the figures are behind."""
        return self.reason == KILLED

    @property
    def exit_code(self) -> int:
        return {"done": 0, "interrupted": 130}.get(self.state, 1)
