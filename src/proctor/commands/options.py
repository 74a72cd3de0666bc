"""Each command's options. Those that the Python API shares come from `config/settings.py`."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from proctor.config.registry import dataset_names
from proctor.config.settings import (
    SUBMISSIONS,
    ConfigFiles,
    Judging,
    MatrixSettings,
    MergeSettings,
    OnBenchmark,
    OnDataset,
    Resuming,
    Runs,
    RunSettings,
    ScoreSettings,
    Selection,
    WrapSettings,
)
from proctor.core.options import Lower, Options, group, option, switch
from proctor.report.output import STDOUT, JsonOutput, output_file

Level = Literal["debug", "info", "warning", "error"]
LEVELS = get_args(Level)
_RUN = "a folder of submissions, or a Kaggle file"


class Threshold(Options):
    """For CI"""

    fail_under: float | None = option(
        None,
        "exit with 3 if a finished run scores less, such as 0.8; an unfinished run never passes",
        metavar="SCORE",
    )


class Run(MatrixSettings):
    """What to run"""

    threshold: Threshold = group(Threshold)
    json_output: JsonOutput = group(JsonOutput)


class RunAll(Options):
    """What to run"""

    run: RunSettings = group(RunSettings)
    json_output: JsonOutput = group(JsonOutput)


class TaskSelection(Selection):
    """One task"""

    task_id: str = option(..., "the task", "--task_id", metavar="ID")


class TaskResuming(Resuming):
    """Resuming"""

    overwrite_submission: bool = switch(
        "set the old submission aside and ask afresh", "--overwrite_submission"
    )


class TaskSettings(RunSettings):
    """The settings of a run of one task."""

    resuming: TaskResuming = group(TaskResuming)
    selection: TaskSelection = group(TaskSelection)


class Task(Options):
    """One task"""

    run: TaskSettings = group(TaskSettings)
    task_set: Literal["public_eval", "public_training"] | None = option(
        None, "accepted and ignored", "--task_set"
    )
    json_output: JsonOutput = group(JsonOutput)


class Wrap(WrapSettings):
    """What to wrap"""


class Status(Options):
    """What to show"""

    root: Path = option(SUBMISSIONS, "a folder with runs in or below it", "root")
    once: bool = switch("on a terminal, print once and do not follow the runs", "--once")
    remove_containers: bool = switch(
        "remove the containers that wait for a resume, which then rebuilds them",
        "--remove-containers",
    )
    json_output: JsonOutput = group(JsonOutput)


class ListModels(Options):
    """What to list"""

    word: str = option("", "only configs with this in their name or provider", "word")
    files: ConfigFiles = group(ConfigFiles)
    json_output: JsonOutput = group(JsonOutput)


class CheckModel(Options):
    """What to check"""

    name: str = option(..., "a model config's name", "name")
    files: ConfigFiles = group(ConfigFiles)
    json_output: JsonOutput = group(JsonOutput)


class Doctor(Options):
    """What to try"""

    languages: tuple[str, ...] = option(
        (), "the languages to try, such as rust or 202301/cpp20 (default: all)", "languages"
    )
    judging: Judging = group(Judging)


class Demo(Options):
    """Demo"""

    output: Path | None = option(
        None, "keep the demo's files here (default: a new temporary folder)", "--output"
    )
    json_output: JsonOutput = group(JsonOutput)


class JudgeFile(OnBenchmark):
    """What to judge"""

    takes = "grading"
    predictions: Path | None = option(
        None, "programs or other results, as JSON or JSONL; or one source file", "predictions"
    )
    self_check: bool = switch(
        "list the problems whose tests reject the dataset's own solutions", "--self-check"
    )
    data_dir: Path | None = option(
        None, "the problems, unless each prediction carries its tests", "--data_dir --task_dir"
    )
    output: Path | None = output_file(
        "write the verdicts as JSON, and the metrics in a file beside them", "--output"
    )
    selection: Selection = group(Selection)
    judging: Judging = group(Judging)
    json_output: JsonOutput = group(JsonOutput)


class Fetch(Options):
    """What to fetch"""

    name: str = option(..., f"the dataset: {', '.join(dataset_names())}", "name")
    dest: Path | None = option(
        None, "where to put it (default: data/<name>, or the cache)", "--dest"
    )
    source: str | None = option(
        None,
        "fetch from this copy instead; see the benchmark's docs",
        "--source",
        metavar="URL|PATH",
    )


class Score(ScoreSettings):
    """What to score"""

    threshold: Threshold = group(Threshold)
    json_output: JsonOutput = group(JsonOutput)


class ScoreWhole(Score):
    """What to score"""

    whole_dataset = True


class ReportJson(JsonOutput):
    """What to write"""

    json_file: Path | None = output_file(
        "write the leaderboards and tasks' scores as JSON; without a FILE, to standard output",
        "--json",
        const=STDOUT,
    )


class Report(Runs):
    """What to write"""

    html: Path | None = output_file("write the report as one web page that works offline", "--html")
    csv: Path | None = output_file("write a CSV file with one row for each run", "--csv")
    attempts_csv: Path | None = output_file(
        "write a CSV file with one row for each attempt", "--attempts-csv"
    )
    with_replies: bool = switch(
        "add each attempt's answer and reply to --attempts-csv", "--with-replies"
    )
    markdown: Path | None = output_file(
        "write the leaderboards and their notes as Markdown", "--markdown"
    )
    card: Path | None = output_file(
        "write one Markdown table of benchmarks by models, with a note on each method", "--card"
    )
    json_output: ReportJson = group(ReportJson)
    no_transcripts: bool = switch(
        "leave out the tasks' content, answers, replies and error messages", "--no-transcripts"
    )


class View(Runs):
    """The server"""

    port: int = option(0, "the port on 127.0.0.1 (default: any free one)", "--port")


class Compare(OnDataset):
    """What to compare"""

    a: Path = option(..., _RUN, "a")
    b: Path = option(..., "another run, on the same tasks", "b")
    fail_if_worse: bool = switch(
        "exit with 3 if b, the candidate, is significantly worse than a", "--fail-if-worse"
    )
    json_output: JsonOutput = group(JsonOutput)


class Show(OnDataset):
    """What to show"""

    run: Path | None = option(
        None, "a run's folder; without one, show the tasks of --task_dir", "run"
    )
    failed: bool = switch("only tasks that were tried and not solved", "--failed")
    full: bool = switch("show prompts, reasoning, replies and tables in full", "--full")
    json_output: JsonOutput = group(JsonOutput)


class OneRun(OnDataset):
    """What to check"""

    run: Path = option(..., _RUN, "run")


class Validate(OneRun):
    """What to check"""

    json_output: JsonOutput = group(JsonOutput)


class Merge(MergeSettings):
    """What to merge"""

    json_output: JsonOutput = group(JsonOutput)


class Logs(Options):
    """Which lines"""

    logs: Path = option(Path("logs"), "a log, or a folder with logs in or below it", "logs")
    follow: bool = switch("go on printing lines as they are written", "--follow -f")
    task_id: str | None = option(None, "only this task", "--task_id", metavar="ID")
    config: str | None = option(None, "only this config", "--config")
    level: Annotated[Level, Lower] = option(
        "info", "only lines of this level or a more severe one", "--level"
    )
    requests: bool = switch("also print each request's start and end", "--requests")
    full: bool = switch("like --requests, and also print what was sent and received", "--full")
