"""`proctor run` and `proctor task`: one run in this process, or several in child processes."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from proctor.commands.merge import after_shard
from proctor.commands.options import Run, RunAll, Task
from proctor.commands.thresholds import check_scale, fail_under
from proctor.config.matrix import is_matrix, root_folder
from proctor.config.settings import SUBMISSIONS, Derived, Matrix, RunSettings, Selection
from proctor.core.errors import UsageError, count
from proctor.core.files import as_file_name
from proctor.core.options import flag_of, spellings
from proctor.report import display
from proctor.report.breakdown import group_lines
from proctor.report.card import card_tables
from proctor.report.console import complain, say
from proctor.report.output import JsonOutput, save_json
from proctor.report.tables import (
    StatusRow,
    pilot_line,
    progress_line,
    repeats_table,
    score_line,
    status_table,
    total_spent,
)
from proctor.running.matrix import EndedRun, EndedRuns, run_all
from proctor.running.plan import Plan
from proctor.running.preflight import forecast
from proctor.scoring.card import Cell
from proctor.store.status import Status


def run(command: Run) -> int:
    if is_matrix(command.matrix):
        return run_matrix(command)
    done = _carry_out(command, as_matrix=False)
    status = _end_one(done, command.run, command.json_output)
    return max(status, _check_threshold(done, command))


def _carry_out(command: Run, *, as_matrix: bool) -> EndedRuns:
    threshold = command.threshold.fail_under
    if threshold is not None and (command.matrix.pilot or command.matrix.until_decided):
        raise UsageError(
            "--fail-under needs a finished run, so it cannot go with --pilot or --until-decided. "
            "To check fewer tasks, use --limit."
        )
    check = partial(check_scale, threshold)
    return run_all(command.run, command.matrix, as_matrix=as_matrix, check=check)


def _check_threshold(done: EndedRuns, command: Run) -> int:
    threshold = command.threshold.fail_under
    if threshold is None or command.run.limits.dry_run:
        return 0
    cells: dict[str, Cell | None] = {label: one.cell for label, one in done.results.items()}
    cells |= {label: None for label, ended in done.runs.items() if not ended.scored}
    return fail_under(threshold, cells)


def run_one(command: RunAll) -> int:
    done = run_all(command.run, Matrix(), as_matrix=False)
    return _end_one(done, command.run, command.json_output)


def _end_one(done: EndedRuns, settings: RunSettings, json_output: JsonOutput) -> int:
    (ended,) = done.runs.values()
    if not settings.limits.dry_run:
        report_end(ended.status)
        _say_score(ended, next(iter(done.rest.values()), None))
        if ended.finished and ended.finished.groups:
            say("", *group_lines(ended.finished), "")
        if ended.status.state == "done" and not done.rest:
            words = ["--submission_dir", ended.plan.folder.path, *_selection(ended.plan)]
            say(f"Next: proctor score {shlex.join(map(str, words))}")
        _advise(done, ended.plan.logs, ended.plan.folder.path)
    return _end(done, settings, json_output)


def _say_score(ended: EndedRun, whole: Plan | None) -> None:
    """Give the score that reports will. After a pilot, that is the `whole` run's."""
    if not (whole and whole.todo and ended.scored):
        say(score_line(ended.row))
        return
    say(score_line(EndedRun(whole, ended.status).row), pilot_line(ended.row))


def _selection(plan: Plan) -> Iterator[object]:
    """Yield the flags and values that chose the run's tasks."""
    options = plan.benchmark.options
    own = {n: f for n, f in type(options).model_fields.items() if flag_of(f).selects}
    for chosen, fields in ((options, own), (plan.settings.selection, Selection.model_fields)):
        for name, field in fields.items():
            value = getattr(chosen, name)
            if not field.description or value == field.default:
                continue
            yield spellings(name, field)[0]
            if isinstance(value, list | tuple):
                yield from value
            else:
                yield value


def task(command: Task) -> int:
    """Run one task, with the file names that the one-task script has always used."""
    settings = command.run
    output = settings.output
    if not output.save_submission_dir:
        folder = SUBMISSIONS / as_file_name(settings.config or "")
        output = output.replace(save_submission_dir=folder)
    resuming = settings.resuming.replace(no_resume=settings.resuming.overwrite_submission)
    settings = settings.replace(output=output, resuming=resuming)
    derived = Derived(metrics_name="{time}_default")
    if not output.logs_base_dir:
        derived = replace(derived, log_name="{task_id}/openai.jsonl")
    done = run_all(settings, Matrix(), as_matrix=False, derived=derived)
    return _end_one(done, settings, command.json_output)


def run_matrix(command: Run) -> int:
    settings = command.run
    done = _carry_out(command, as_matrix=True)
    if not settings.limits.dry_run:
        _tabulate(done)
        if any(plan.todo for plan in done.rest.values()):
            say("These scores are over the pilot's tasks. Reports count the rest as not run.")
        is_cut_short = any(e.status.state not in ("done", "incomplete") for e in done.runs.values())
        if command.matrix.until_decided and is_cut_short:
            say("The comparison is unfinished. The same command carries on with it.")
        root = root_folder(settings, command.matrix)
        _advise(done, settings.output.logs_base_dir or Path("logs"), root)
    status = _end(done, settings, command.json_output)
    return max(status, _check_threshold(done, command))


def report_end(status: Status) -> None:
    display.tell(status.config, progress_line(status))
    if status.reason:
        complain(status.reason)


def _explain(statuses: Mapping[str, Status], *, with_states: bool) -> None:
    """Say why runs ended early, once for all the runs that share a reason."""
    labels_by_reason: dict[str, list[str]] = defaultdict(list)
    for label, status in statuses.items():
        if status.reason:
            labels_by_reason[status.reason].append(label)
        elif with_states and status.state not in ("done", "incomplete"):
            labels_by_reason[f"{status.state.capitalize()}."].append(label)
    for reason, labels in labels_by_reason.items():
        complain(f"[{', '.join(labels)}] {reason}")


def _tabulate(done: EndedRuns) -> None:
    statuses = {label: ended.status for label, ended in done.runs.items()}
    has_card = len(done.card.rows) > 1
    _explain(statuses, with_states=has_card)
    say("")
    rows = {label: ended.row for label, ended in done.runs.items()}
    rows |= dict.fromkeys(done.refused, StatusRow("refused"))
    if has_card:  # It has every run with a score.
        rows = {label: row for label, row in rows.items() if row.score is None}
    if rows:
        display.draw(status_table(rows))
        if has_card:
            say("")
    if done.repeats:
        say("")
        display.draw(repeats_table(done.repeats))
        say("")
    if has_card:
        display.draw(card_tables(done.card, display.width()))

    for label, ended in done.runs.items():
        if ended.plan.settings.group_by and ended.finished and ended.finished.groups:
            say("", label, *group_lines(ended.finished), "")
    at_least = "at least " if any(s.lost_a_process for s in statuses.values()) else ""
    say(f"This command spent {at_least}{total_spent(statuses.values())}.")


def _advise(done: EndedRuns, logs: Path, root: Path) -> None:
    for decision in done.decisions:
        say(str(decision))
    if unfinished := sum(ended.unfinished for ended in done.runs.values()):
        tasks = count(unfinished, "task")
        say(f"{tasks} unfinished. The same command asks only for what is missing. Logs: {logs}")
    if any(plan.todo for plan in done.rest.values()):
        say("", "That was a pilot. Leave out --pilot to run the rest, which reuses its replies.")
        forecast(done.rest)
    elif not unfinished and (shard := next(iter(done.runs.values())).plan.settings.selection.shard):
        say(after_shard(shard, root))
    say(f"Open the page with: proctor view {shlex.quote(str(root))}")


def _end(done: EndedRuns, settings: RunSettings, json_output: JsonOutput) -> int:
    save_json(json_output, done.as_json)
    # A decided comparison has done its job, even if it had to count a failed task against it.
    decided = {label for one in done.decisions if one.ahead for label in one.runs}
    codes = [int(bool(done.refused))]
    for label, ended in done.runs.items():
        if label in decided:
            continue
        if settings.limits.dry_run:
            codes.append(int(bool(ended.plan.broken)))
        else:
            codes.append(ended.status.exit_code)
    return max(codes)
