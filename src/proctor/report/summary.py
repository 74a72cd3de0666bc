"""A scored run's printed summary, and its results.json.

Scripts match the summary's first line, so it keeps its old form. results.json has the ARC Prize
harness's keys in that harness's order, then Proctor's own.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from proctor.core.errors import clip, count
from proctor.core.files import RESULTS, Json, jsonable
from proctor.core.results import TRUNCATED, Outcome, Spend, TaskResult
from proctor.core.units import figure, total_cost, words
from proctor.report.breakdown import group_figures, group_lines
from proctor.report.output import json_pieces
from proctor.report.tables import OUTCOME_STYLES, scope, truncation
from proctor.scoring.provenance import provenance
from proctor.scoring.repeats import Repeats
from proctor.scoring.run_score import RunScore
from proctor.scoring.summary import Summary
from proctor.store.atomic import write_atomic


def task_line(task: TaskResult) -> str:
    outcomes = ", ".join(map(words, task.outcomes))
    return f"{task.id}  {task.score:.2f}  {outcomes}  {total_cost(task.spend)}"


def summary(run: RunScore) -> Iterator[str]:
    figures = _figures(run)
    part = run.benchmark.part
    yield from _headline(run)
    yield ""
    if own := run.totals.lines:
        yield from (*own, "")
    if run.sampling:
        shown = (f"{name} {figure(x, run.benchmark.unit)}" for name, x in run.sampling.items())
        yield from (f"Over the samples: {', '.join(shown)}", "")
    if groups := group_lines(run):
        yield from (*groups, "")
    yield f"{'':10}" + "".join(f"{column:>10}" for column in ("tasks", f"{part}s", "attempts"))
    for outcome in OUTCOME_STYLES:
        cells = "".join(f"{tally[outcome]:>10,}" for tally in figures["outcomes"].values())
        yield f"{words(outcome):10}{cells}"
    yield ""
    if figures["total_cost"] is None:
        yield "Total Cost: unknown"
    else:
        rest = " + unknown" if run.spend.unpriced else ""
        yield f"Total Cost: ${figures['total_cost']:.4f}{rest}"
        yield f"Average Cost per Task: ${figures['avg_cost_per_task']:.4f}"
        yield f"Average Cost per Attempt: ${figures['avg_cost_per_attempt']:.4f}"
    if run.grading != Spend():
        rest = " + unknown" if run.grading.unpriced else ""
        yield f"Grading Cost: ${run.grading.cost:.4f}{rest}, on top of the total"
    yield from costs_beside(run)
    if run.spend.total_tokens:
        for kind in ("prompt", "reasoning", "output", "total"):
            average = figures[f"avg_{kind}_tokens_per_task"]
            yield f"Average {kind.title()} Tokens per Task: {average:.2f}"
    if run.spend.duration:
        yield f"Average Duration per Task: {figures['avg_duration_per_task']:.2f}s"
    counted = sum(attempt.outcome is not Outcome.NOT_RUN for attempt in run.attempts)
    empty = figures["num_attempts_with_empty_list"] / (counted or 1)
    yield f"Total Attempts: {figures['total_attempts']} ({empty:.2%} with an empty answer)"
    if remarks := list(notes(run)):
        yield from ("", *remarks)


def costs_beside(run: RunScore) -> Iterator[str]:
    """Say how the cost falls on the roles, and what was paid that is not in it."""
    if run.roles:
        each = (f"{role} {total_cost(spend)}" for role, spend in run.roles.items())
        yield f"Cost by role: {', '.join(each)}."
    if run.replaced != Spend():
        replies = count(run.replaced.replies, "reply")
        yield f"Replaced: {total_cost(run.replaced)} for {replies}, on top of the total."


def _headline(run: RunScore) -> Iterator[str]:
    benchmark = run.benchmark
    tasks = len(run.tasks)
    if benchmark.unit:
        yield f"Final Score: {run.mean:.2f} (mean {benchmark.unit} over {count(tasks, 'task')})"
    else:
        yield f"Final Score: {run.mean:.2%} ({run.score:.2f}/{tasks})"
    ends = [format(end, ".2f" if benchmark.unit else ".2%") for end in run.interval or ()]
    why_not = "the run is unfinished" if run.unsettled else "no two scores differ"
    counted = f", counting {run.attempts_per_part} attempts a {benchmark.part}"
    reach = " to ".join(ends) or f"none, as {why_not}"
    yield f"95% interval: {reach}" + (counted if run.attempts_per_part > 1 else "")
    whole = Summary.of(run)
    if not whole.is_final:
        yield f"The score is not final, as the run is {whole.progress}."
    if tasks < run.dataset_size:
        yield f"On {scope(tasks, run.dataset_size)}, so this is not a score on the whole dataset."
        if run.manifest and tasks < (chosen := len(run.manifest.chosen or ()) or run.dataset_size):
            yield f"The run itself set out to do {count(chosen, 'task')}."
    if run.between_runs is not None:
        spread = format(run.between_runs, ".2f" if benchmark.unit else ".2%")
        yield f"Standard deviation between the {len(run.runs)} repeats: {spread}"
    if run.unsettled and run.answered_mean is not None:
        mean = format(run.answered_mean, ".2f" if benchmark.unit else ".2%")
        yield f"Over the {count(len(run.answered), 'answered task')} alone: {mean}"


def notes(run: RunScore) -> Iterator[str]:
    """Yield what someone should know before publishing the score or the cost."""
    spend = run.spend
    part = run.benchmark.part
    if run.is_live:
        yield f"It is {Summary.of(run).progress}."
    if isinstance(run, Repeats):
        yield run.note
    if run.stopped_early:
        yield f"Stopped early: {run.stopped_early}"
    yield from run.amendments + run.warnings
    if missing := run.parts[Outcome.ERRORED] + run.parts[Outcome.NOT_RUN]:
        caveat = "not final" if run.benchmark.unit else "a lower bound"
        averaged = f"the {count(run.tasks_run, 'task')} with a reply"
        if isinstance(run, Repeats):
            averaged += ", counting a task once for each repeat"
        yield (
            f"Incomplete: {count(missing, f'unsolved {part}')} without every attempt, so the "
            f"score is {caveat}. Averages are over {averaged}."
        )
    # A grading model gives each answer a reason of its own, which would crowd out the failures.
    graded = (Outcome.SOLVED, Outcome.WRONG) if run.grading.replies else ()
    explained = (a for a in run.attempts if a.reason and a.outcome not in graded)
    reasons = Counter((a.outcome, a.reason) for a in explained if a.reason != TRUNCATED)
    if run.truncated:
        yield truncation(run.truncated)
    for (outcome, reason), times in reasons.most_common(6):
        plain = {
            "unparsed": "no answer in the reply",
            "out_of_turns": "the model ran out of turns",
            "out_of_budget": "the model reached --max-task-cost",
        }
        cause = plain.get(reason or "") or clip(reason or "", 160)
        yield f"{count(times, 'attempt')} {words(outcome)}: {cause}"
    uncounted = sum(a.spend.replies > 0 for task in run.tasks for a in task.uncounted)
    for number, noun, remark in (
        (uncounted, "attempt", "charged but not counted: past --num_attempts, or a repeat"),
        (run.restarted, "attempt", "started again, since its state could not be rebuilt"),
        (spend.duplicates, "reply", "charged but not counted: a merge had the task twice"),
        (spend.discarded, "reply", "discarded and resampled, which flatters the score"),
        (spend.unpriced, "reply", "of unknown cost: no usage or no price was recorded"),
        (run.lost_calls, "call", "cut off in flight, which the provider may have billed"),
    ):
        if number:
            yield f"{count(number, noun)} {remark}."
    if run.manifest and run.manifest.mixed:
        yield f"This folder mixes experiments: {'; '.join(run.manifest.mixed)}."


def results(run: RunScore) -> Json:
    """Return what results.json holds."""
    return _with_tasks(run, {task.id: _task(task) for task in run.tasks})


def results_file(run: RunScore, indent: int) -> Iterator[bytes]:
    """Yield `results` as JSON, working out each task's figures only as they are written."""

    def plain(value: object) -> object:
        return _task(value) if isinstance(value, TaskResult) else jsonable(value)

    return json_pieces(_with_tasks(run, {task.id: task for task in run.tasks}), indent, plain)


def _with_tasks(run: RunScore, tasks: Json) -> Json:
    figures = _figures(run)
    figures["task_results"] = tasks
    figures["provenance"] = provenance(run)
    return figures | own_figures(run, figures)


def _figures(run: RunScore) -> Json:
    """Return the figures of the whole run, and hold the places of the two that take long.

    Averages skip tasks with no reply, or a partial run looks cheap.
    """
    whole = Summary.of(run)
    spend = whole.spend
    cost = spend.known_cost
    ran = whole.tasks_run or 1
    unit = run.benchmark.unit
    attempts = sum(map(_attempts_made, run.tasks))
    return {
        "score": run.score,
        "total_tasks": len(run.tasks),
        "total_cost": cost,
        "total_attempts": attempts,
        "avg_cost_per_task": cost and cost / ran,
        "avg_cost_per_attempt": cost and cost / (attempts or 1),
        "avg_prompt_tokens_per_task": spend.prompt_tokens / ran,
        "avg_reasoning_tokens_per_task": spend.reasoning_tokens / ran,
        "avg_output_tokens_per_task": spend.output_tokens / ran,
        "avg_total_tokens_per_task": spend.total_tokens / ran,
        "avg_duration_per_task": spend.duration / ran,
        "task_results": None,
        "num_attempts_with_empty_list": sum(a.outcome is Outcome.UNPARSED for a in run.attempts),
        **({"mean": run.mean, "unit": unit} if unit else {"accuracy": run.mean}),
        "interval_95": run.interval and list(run.interval),
        "answered_tasks": len(run.answered),
        "answered_score": run.answered_mean,
        "attempts_counted": run.attempts_per_part,
        "tasks_run": run.tasks_run,
        "dataset_tasks": run.dataset_size,
        "outcomes": {
            "tasks": _tally(whole.outcomes.elements()),
            "pairs": _tally(run.parts.elements()),
            "attempts": _tally(attempt.outcome for attempt in run.attempts),
        },
        "truncated_attempts": run.truncated,
        "reasons": Counter(attempt.reason for attempt in run.attempts if attempt.reason),
        "replies": spend.replies,
        "replies_with_unknown_cost": spend.unpriced,
        "discarded_replies": spend.discarded,
        "duplicate_replies": spend.duplicates,
        "lost_calls": run.lost_calls,
        "problems": run.errors,
        "mixed": run.manifest.mixed if run.manifest else [],
        "amendments": run.amendments,
        "served_by": run.served_by,
        "warnings": run.warnings,
        "grading_cost": run.grading.known_cost,
        "replaced_cost": run.replaced.known_cost,
        "replaced_replies": run.replaced.replies,
        "restarted_attempts": run.restarted,
        "cost_by_role": {role: spend.known_cost for role, spend in run.roles.items()},
        "labels": run.labels,
        "stopped_early": run.stopped_early,
        "done": whole.done,
        "complete": whole.is_final,
        "running": whole.is_live,
        "outdated_tasks": run.outdated,
        "provenance": None,
        **(_of_repeats(run) if run.runs[1:] else {}),
        **({"over_samples": run.sampling} if run.sampling else {}),
        **group_figures(run),
    }


def own_figures(run: RunScore, taken: Collection[str]) -> Json:
    """Return the benchmark's own figures. One that has the name of Proctor's gets a prefix."""
    figures = run.totals.figures.items()
    return {f"benchmark_{name}" if name in taken else name: value for name, value in figures}


def _of_repeats(run: RunScore) -> Json:
    each = [{"repeat": one.repeat, "mean": one.mean} | one.totals.figures for one in run.runs]
    return {"repeats": len(run.runs), "run_sd": run.between_runs, "each_repeat": each}


def save_results(run: RunScore, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomic(path := folder / f"{RESULTS}.json", results_file(run, 4))
    return path


def _task(task: TaskResult) -> Json:
    spend = task.spend
    figures = {
        "score": task.score,
        "cost": spend.known_cost,
        "attempts": _attempts_made(task),
        "prompt_tokens": spend.prompt_tokens,
        "reasoning_tokens": spend.reasoning_tokens,
        "output_tokens": spend.output_tokens,
        "total_tokens": spend.total_tokens,
        "duration": spend.duration,
        "num_attempts_with_empty_list": sum(a.outcome is Outcome.UNPARSED for a in task.attempts),
        "outcome": task.outcome,
        "pairs": task.outcomes,
    }
    facts = task.facts.items()
    return figures | {
        f"benchmark_{name}" if name in figures else name: fact for name, fact in facts
    }


def _attempts_made(task: TaskResult) -> int:
    return sum(attempt.outcome is not Outcome.NOT_RUN for attempt in task.all_attempts)


def _tally(outcomes: Iterable[Outcome]) -> dict[str, int]:
    counts = Counter(outcomes)
    return {outcome.value: counts[outcome] for outcome in Outcome}
