"""What workspaces and containers share: each action is a step, so that they can be rebuilt."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.keys import redact_json
from proctor.core.scopes import within
from proctor.core.tools import WorkspaceChanged
from proctor.replay.scope import Scope
from proctor.replay.session import CannotReplay, Changed, Worker, branch
from proctor.replay.steps import Step

RUNS = "#run"
"""The scope, below a workspace's or a container's name, of the steps that hold its actions."""


@dataclass
class Actions:
    """The recorded actions of one workspace or container."""

    scope: Scope
    target: str
    """Its full name. In `grade` it may be one that `solve` left, outside the scope."""
    noun: str

    async def take(
        self, action: Json, limits: Json, perform: Callable[[Worker, Json], Awaitable[Json]]
    ) -> Json:
        """Return an action's outcome, from the record or else from `perform`.

        A recorded action must equal `action`. Its `limits` may have changed.
        """
        scope = self.scope
        action = redact_json(action)
        steps = branch.get().split("/#")[1:]
        # A recorded step does not run again, so the actions inside each step are counted apart.
        place = scope.prefix, (steps or [branch.get()])[-1]
        name = scope.step_name(f"{RUNS}/{digest([*place, scope.trace.count(*place)])}")
        outer = [digest(name), *(step.partition("/")[0] for step in steps)]
        entry = action | limits | {"within": outer}
        done = await Step(scope, name, lambda: self._perform(perform, entry)).value()
        if any(redact_json(done.get(key)) != value for key, value in action.items()):
            raise self.changed(name, "was given other code")
        outcome: Json = done["ran"]
        return outcome

    def changed(self, step: str, difference: str) -> Exception:
        """Note that a recorded step is not what the benchmark asks for, and return the error."""
        trace = self.scope.trace
        trace.reached.discard(step)
        return trace.note_fault(Changed(step, f"the {self.noun} {self.scope.prefix} {difference}"))

    def recorded(self) -> list[Json]:
        """List the actions so far, without those that only an earlier grader took."""
        own = self._taken_in(self.scope.prefix)
        if not self.scope.graded:
            return own
        reached = self.scope.trace.step_hashes
        own = [action for action in own if reached.intersection(action["within"])]
        if self.target == self.scope.prefix:
            return own
        return self._left_by_solve() + own

    async def _perform(
        self, perform: Callable[[Worker, Json], Awaitable[Json]], entry: Json
    ) -> Json:
        worker = self.scope.session.worker
        assert worker
        try:
            return await perform(worker, entry)
        except WorkspaceChanged as error:
            message = f"The {self.noun} {self.target} could not be rebuilt as it was. {error}"
            self.scope.trace.note_fault(CannotReplay(self.target, message, is_workspace=True))
            raise

    def _left_by_solve(self) -> list[Json]:
        """List the actions of `solve`, without those that only an earlier `solve` took."""
        actions = self._taken_in(self.target)
        reached = self.scope.trace.solved_by
        if reached is None:
            return actions
        return [action for action in actions if reached.intersection(action["within"])]

    def _taken_in(self, scope: str) -> list[Json]:
        steps = self.scope.session.record.steps
        actions = within(steps, f"{scope}/{RUNS}").values()
        return sorted(actions, key=lambda action: action["place"])
