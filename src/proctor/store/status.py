"""A run's progress, as it is shown while the run goes and kept in its folder afterwards."""

from typing import Literal

from pydantic import BaseModel

State = Literal[
    "starting", "running", "stopping", "done", "incomplete", "stopped", "interrupted", "killed"
]


class Budget(BaseModel):
    """A rate limit, and what its last period has seen."""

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
    """The standard error. One task gives none."""
    tasks: int
    """How many it goes by."""
    worst: float | None


class Status(BaseModel):
    run_id: str
    config: str
    provider: str
    state: State = "starting"
    reason: str | None = None
    """Why it stopped early."""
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
        """Several processes at work in one folder, as one run."""
        widest = max(twins, key=lambda status: (status.total, -status.started))
        summed = ("handled", "in_flight", "errors", "replies", "spent", "unpriced")
        update = {name: sum(getattr(twin, name) for twin in twins) for name in summed}
        others = sum(twin.handled for twin in twins if twin is not widest)
        update["done"] = min(widest.done + others, widest.total)
        update["handled"] = min(update["handled"], widest.queued)
        return widest.model_copy(update=update)

    def after(self, earlier: "Status") -> "Status":
        """This round of a command, with what its earlier rounds took."""
        summed = ("errors", "replies", "spent", "unpriced")
        return self.model_copy(update={n: getattr(self, n) + getattr(earlier, n) for n in summed})

    def mark_killed(self) -> None:
        """For a run whose process is gone without a last word."""
        if self.is_live:
            self.state, self.in_flight = "killed", 0
            self.reason = "The process was killed or crashed. Its figures are the last it gave."

    @property
    def exit_code(self) -> int:
        return {"done": 0, "interrupted": 130}.get(self.state, 1)
