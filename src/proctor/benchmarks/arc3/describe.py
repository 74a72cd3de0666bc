"""Plays a game back from its record, so that a report needs no sandbox."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from proctor.benchmarks.arc3.actions import name_of
from proctor.benchmarks.arc3.play import WORKSPACE, Game
from proctor.benchmarks.arc3.view import View
from proctor.core.exhibits import Exhibit, Frame, Listing, Playback, Section
from proctor.core.files import Json
from proctor.core.record import Record, is_grading
from proctor.core.results import TaskResult
from proctor.core.scopes import is_within
from proctor.core.transcript import Event, Turn, read_transcript

PALETTE = [
    *("#ffffff", "#cccccc", "#999999", "#666666", "#333333", "#000000", "#e53aa3", "#ff7bcc"),
    *("#f93c31", "#1e93ff", "#88d8f1", "#ffdc00", "#ff851b", "#921231", "#4fcc30", "#a356d6"),
]


def describe(game: Game, record: Record, result: TaskResult) -> list[Section]:
    levels = [*zip(range(1, len(game.baselines) + 1), game.baselines, game.budgets, strict=True)]
    sections = [Section("Game", [Listing("Levels", ["level", "baseline", "budget"], levels)])]
    plays = _plays(record)
    for attempt in result.all_attempts:
        transcript = read_transcript(record, attempt.name)
        # The grader only plays the actions again, and what it prints is packed grids.
        turns = [turn for turn in transcript.turns if WORKSPACE not in turn.name]
        exhibits: list[Exhibit] = []
        for scope, views in plays.items():
            if is_within(scope, attempt.name):  # A strategy may play more than once.
                label = f"Play {scope.removeprefix(attempt.name).strip('/')}".strip()
                frames = [*_frames(game, views, _turns_by_action(scope, turns))]
                _copy_events(frames, turns)
                exhibits.append(Playback(label, PALETTE, frames))
        if attempt.detail:
            exhibits.append(_scores(attempt.detail["run"]))
        if turns:
            exhibits.append(replace(transcript, turns=turns))
        if exhibits:
            title = attempt.name.replace("/", " ").capitalize()
            sections.append(Section(title, exhibits, attempt.outcome, attempt.name))
    return sections


def _plays(record: Record) -> dict[str, list[View]]:
    steps = defaultdict(list)
    for name, step in record.steps.items():
        scope, found, _ = name.partition(f"/{WORKSPACE}/")
        if found and not is_grading(name):
            steps[scope].append((step["place"], step["ran"]["output"]))
    return {scope: [View.read(output) for _, output in sorted(steps[scope])] for scope in steps}


def _turns_by_action(scope: str, turns: Sequence[Turn]) -> dict[int, list[int]]:
    """Return the numbers of the turns that led to each action of a play."""
    numbers = defaultdict(list)
    for number, turn in enumerate(turns, 1):
        if action := re.match(rf"{re.escape(scope)}/action/(\d+)", turn.name):
            numbers[int(action[1])].append(number)
    return numbers


def _frames(game: Game, views: list[View], turns: dict[int, list[int]]) -> Iterator[Frame]:
    shared: dict[bytes, bytes] = {}  # Few rows change, so thousands of frames take little memory.
    for number, (before, view) in enumerate(zip([views[0], *views], views, strict=False)):
        levels = len(view.level_actions)
        action = view.action
        words = [f"Level {min(view.levels_completed + 1, levels)} of {levels}"]
        words.append("start" if action is None else f"action {number:,}: {name_of(action)}")
        if before.state == "GAME_OVER":
            words.append("forced")
        yield Frame(
            [shared.setdefault(row, row) for row in view.grids[-1]],
            " · ".join(words),
            marker=(action[1], action[2]) if isinstance(action, list) else None,
            events=[*_events(game, before, view)],
            turns=turns.get(number, ()),
        )


def _events(game: Game, before: View, view: View) -> Iterator[Event]:
    level = view.levels_completed
    if view.state == "WIN":
        yield Event("won", "good")
        return
    if level > before.levels_completed:
        yield Event(f"completes level {level}", "good")
    if view.state == "GAME_OVER":
        yield Event("game over", "bad")
    if level < len(game.budgets) and view.level_actions[level] >= game.budgets[level]:
        yield Event("budget spent", "bad")


def _copy_events(frames: Sequence[Frame], turns: Sequence[Turn]) -> None:
    """Mark the turn that chose each action with what came of it."""
    number = 0
    for frame in frames:
        number = max(frame.turns, default=number)  # A forced reset has no turn of its own.
        if number:
            turns[number - 1].events += frame.events


def _scores(run: Json) -> Listing:
    rows = zip(
        run["level_actions"], run["level_baseline_actions"], run["level_scores"], strict=True
    )
    numbered = [(level, *row) for level, row in enumerate(rows, 1)]
    return Listing("Scores", ["level", "actions", "baseline", "score"], numbered)
