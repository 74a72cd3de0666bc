"""The engine's options, in groups that commands compose. A benchmark's own are in its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from proctor.config.assignments import read_assignments
from proctor.core.errors import UsageError
from proctor.core.files import Json
from proctor.core.gateway import LOOPBACK
from proctor.core.options import (
    Count,
    Options,
    group,
    leaf_values,
    leaves,
    option,
    spellings,
    switch,
)

SAMPLE_TASKS = Path("data/sample/tasks")
SUBMISSIONS = Path("submissions")

Takes = Literal["all", "scoring", "grading", "selecting"]
Dollars = Annotated[float, Field(ge=0)]
_FILES = {"metavar": "FILE", "action": "append"}


def _pairs(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return value


Pairs = BeforeValidator(_pairs)


def _shard(text: str) -> str:
    index, _, shards = map(str.strip, text.partition("/"))
    if not (index.isdecimal() and shards.isdecimal() and 1 <= int(index) <= int(shards)):
        raise ValueError("give I/N with I from 1 to N, such as 1/4")
    return f"{int(index)}/{int(shards)}"


def _group_by() -> Any:
    return option(
        None, "also give a score for each value of this column of the dataset", metavar="COLUMN"
    )


class ConfigFiles(Options):
    """Config files"""

    models_file: tuple[Path, ...] = option(
        (),
        "a file of model configs that override the others; may be repeated",
        "--models-file",
        **_FILES,
    )
    provider_config: tuple[Path, ...] = option(
        (), "a file of further provider settings; may be repeated", "--provider-config", **_FILES
    )
    env_file: tuple[Path, ...] = option(
        (), "a file of further keys, in the format of .env; may be repeated", "--env-file", **_FILES
    )


class Selection(Options):
    """Which tasks"""

    shard: Annotated[str, AfterValidator(_shard)] | None = option(
        None, "only the Ith of N equal shares of the tasks; see `proctor merge`", metavar="I/N"
    )
    task_id: str | None = option(None, "only this task", "--task_id", metavar="ID")
    task_list_file: Path | None = option(
        None,
        "only the tasks in this file, which has one id per line",
        "--task_list_file",
        metavar="FILE",
    )
    shuffle: int | None = option(
        None,
        "take the tasks in a random order, fixed by SEED (0 if left out)",
        "--shuffle",
        const=0,
        metavar="SEED",
    )
    limit: Count | None = option(None, "only the first N tasks, the same ones each time", "--limit")


class WithBenchmarkOptions(Options):
    """The base of settings that take some of the benchmarks' options too."""

    takes: ClassVar[Takes] = "selecting"
    """Which of the benchmarks' options the command takes."""
    options: Json = Field(default_factory=dict)
    """The benchmark's options, as the user gave them. The benchmark checks them."""


class OnBenchmark(WithBenchmarkOptions):
    """Which tasks"""

    takes: ClassVar[Takes] = "scoring"
    benchmark: str | None = option(
        None,
        "a built-in benchmark, or a plug-in's name or file (default: detected from the data)",
        "--benchmark",
        metavar="NAME|FILE",
    )


class Judging(Options):
    """The judge"""

    sandbox: Literal["auto", "bubblewrap", "landlock", "docker", "podman", "none"] = option(
        "auto", "the sandbox for programs; with none they can touch this machine", "--sandbox"
    )
    judge_workers: Count | None = option(
        None,
        "how many programs run at once (default and maximum: the number of cores)",
        "--judge-workers",
    )
    judge_image: str | None = option(
        None,
        "the containers' image; {language} and {version} are filled in (default: ALE-Bench's)",
        "--judge-image",
    )
    reuse_containers: bool = option(
        False, "reuse a container from one test case to the next", "--reuse_containers"
    )
    container_engine: Literal["auto", "docker", "podman"] = option(
        "auto", "what runs a benchmark's own containers", "--container-engine"
    )
    max_containers: Annotated[int, Field(ge=1, le=1000)] = option(
        8, "the most attempts that run containers at once, over all processes", "--max-containers"
    )
    judge_cluster: str | None = option(
        None, "judge on the workers of this Dask scheduler", "--judge-cluster", metavar="ADDRESS"
    )
    judge_tls_ca: Path | None = option(
        None, "the certificate of the cluster's certificate authority", "--judge-tls-ca"
    )
    judge_tls_cert: Path | None = option(
        None, "this machine's certificate for the cluster", "--judge-tls-cert"
    )
    judge_tls_key: Path | None = option(
        None, "the private key of --judge-tls-cert", "--judge-tls-key"
    )


class Limits(Options):
    """Limits"""

    dry_run: bool = switch("check the set-up, estimate the cost and send nothing", "--dry-run")
    cost_limit: Dollars | None = option(
        None,
        "refuse to start if the estimate's upper end is above this",
        "--cost-limit",
        metavar="USD",
    )
    max_cost: Dollars | None = option(
        None, "a hard cap on what this command spends in all", "--max-cost", metavar="USD"
    )
    skip_preflight: bool = switch("print no estimate and ignore --cost-limit", "--skip-preflight")
    max_tasks_per_run: Count | None = option(
        None, "run only N of the unfinished tasks", "--max-tasks-per-run --max_tasks_per_run"
    )
    max_concurrency: Count | None = option(
        None, "the most tasks in flight for each provider, over all processes", "--max-concurrency"
    )
    max_task_timeout: float | None = option(
        None,
        "give up on a task once its requests have taken this long; queueing does not count",
        "--max-task-timeout",
        metavar="SECONDS",
    )
    circuit_breaker_threshold: Count | None = option(
        None, "pause the run after this many failures in a row", "--circuit-breaker-threshold"
    )
    rate_limit_divisor: Count | None = option(
        None, "use only one Nth of the rate limit", "--rate-limit-divisor"
    )


class Resuming(Options):
    """Resuming"""

    allow_mixed: bool = switch(
        "resume a folder made with another config or prompt; reports mention the mix",
        "--allow-mixed",
    )
    update: bool = switch(
        "ask again for the tasks whose requests have changed, and leave out deleted ones",
        "--update",
    )
    abandon_jobs: bool = switch(
        "give up on earlier batch or background jobs that the provider cannot find, and pay again",
        "--abandon-jobs",
    )
    overwrite_submission: bool = switch(
        "with --no-resume: set old submissions aside and ask afresh", "--overwrite_submission"
    )
    no_resume: bool = switch(
        "with --overwrite_submission: start afresh; alone it does nothing", "--no-resume"
    )


class Output(Options):
    """Output"""

    save_submission_dir: Path | None = option(
        None,
        "where submissions go (default: submissions; for `proctor task`, submissions/<config>)",
        "--save_submission_dir --submissions-root --output_dir",
    )
    logs_base_dir: Path | None = option(
        None, "where the task logs go (default: logs/<config>)", "--logs-base-dir"
    )
    print_submission: bool = switch("print each submission as it is saved", "--print_submission")
    enable_metrics: bool = switch(
        "write task timings to $METRICS_OUTPUT_DIR or metrics_output/", "--enable-metrics"
    )
    verbose: bool = switch("print every log record", "--verbose")


class RunSettings(OnBenchmark):
    """What to run"""

    takes = "all"
    config: str | None = option(None, "a model config's name", "--config")
    role: Annotated[tuple[str, ...], Pairs] = option(
        (),
        "the model config for one of the benchmark's roles, such as grader; may be repeated",
        "--role",
        metavar="ROLE=CONFIG",
        action="append",
    )
    data_dir: Path = option(
        SAMPLE_TASKS, "the dataset: a folder of tasks, or a file of them", "--data_dir"
    )
    group_by: str | None = _group_by()
    output: Output = group(Output)
    resuming: Resuming = group(Resuming)
    selection: Selection = group(Selection)
    limits: Limits = group(Limits)
    judging: Judging = group(Judging)
    files: ConfigFiles = group(ConfigFiles)


@dataclass(frozen=True)
class Derived:
    """What a command works out for one of its runs. None of it is a user's option."""

    repeat: int | None = None
    """Which of several independent runs this is."""
    model: str = ""
    """The model's name with the values of any sweep. It heads the run's column on the card."""
    dataset: str = ""
    """The dataset's name in a matrix. It heads the run's row on the card."""
    overrides: Json = field(default_factory=dict)
    """The model's settings that were changed for this run, for its label."""
    log_name: str = "{task_id}.jsonl"
    metrics_name: str | None = None


class NamedModels(Options):
    """Models without a config file"""

    model: tuple[str, ...] = option(
        (),
        "a model by name, such as openai/gpt-5.2 or vllm/smol; may be repeated",
        metavar="PROVIDER/NAME",
        action="append",
    )
    base_url: str | None = option(None, "send the models' requests to this address", metavar="URL")
    set: Json = option(
        {},
        "change a model setting, such as temperature=0.3 or pricing.input=2; may be repeated",
        metavar="KEY=VALUE",
        action="append",
    )

    @field_validator("set", mode="before")
    @classmethod
    def _read_set(cls, given: Any) -> Any:
        return read_assignments(given, "set")


class Matrix(NamedModels):
    """Several runs at once"""

    configs: tuple[str, ...] = option((), "run each of these configs on each dataset", "--configs")
    datasets: Annotated[tuple[str, ...], Pairs] = option(
        (),
        "each is a name such as gsm8k, a path, or NAME=PATH; NAME may be like v2/eval",
        "--datasets",
        metavar="DATASET",
    )
    suite: tuple[Path | Json, ...] = option(
        (),
        "a YAML list of datasets, each with its benchmark and options; may be repeated",
        **_FILES,
    )
    sweep: dict[str, list[Any]] = option(
        {},
        "one run for each value of a model's setting or a benchmark's option; may be repeated",
        metavar="KEY=A,B,C",
        action="append",
    )
    repeats: Count | None = option(None, "make N independent runs of each model on each dataset")
    pilot: Count | None = option(None, "run N random tasks, and project what the rest will cost")
    until_decided: bool = switch("compare two configs, and stop once one is clearly ahead", "")
    run_name: str | None = option(
        None,
        "a name for the dataset in --data_dir, in place of --datasets",
        "--run_name --run-name",
    )
    save_submission_root: Path | None = option(
        None,
        "each run saves to PATH/<config>/<name> (default: submissions)",
        "--save_submission_root --save-submission-root",
    )

    @field_validator("sweep", mode="before")
    @classmethod
    def _read_sweep(cls, given: Any) -> Any:
        return read_assignments(given, "sweep")


class MatrixSettings(Options):
    """Several runs, and the settings that they share."""

    matrix: Matrix = group(Matrix)
    run: RunSettings = group(RunSettings)

    @model_validator(mode="after")
    def _one_way_to_stop(self) -> Self:
        if not self.matrix.until_decided:
            return self
        values = leaf_values(self)
        for name in ("pilot", "repeats", "max_tasks_per_run", "overwrite_submission", "shard"):
            if values[name]:
                flag = spellings(name, leaves(MatrixSettings)[name].field)[0]
                raise UsageError(f"--until-decided cannot be combined with {flag}.")
        return self


class WrapSettings(NamedModels):
    """What to wrap"""

    command: tuple[str, ...] = option((), "the program and its arguments, after --", "command")
    config: str | None = option(None, "a model config's name", "--config")
    configs: tuple[str, ...] = option((), "serve each of these configs", "--configs")
    save_submission_dir: Path = option(
        SUBMISSIONS / "wrap", "where the calls are recorded", "--save_submission_dir --output_dir"
    )
    logs_base_dir: Path | None = option(
        None, "where the log goes (default: logs/ in that folder)", "--logs-base-dir"
    )
    max_cost: Dollars | None = option(
        None, "a hard cap on what this command spends in all", "--max-cost", metavar="USD"
    )
    max_concurrency: Count | None = option(
        None, "the most requests in flight for each model", "--max-concurrency"
    )
    rate_limit_divisor: Count | None = option(
        None, "use only one Nth of the rate limit", "--rate-limit-divisor"
    )
    allow_mixed: bool = switch("go on if the server answers as another model", "--allow-mixed")
    host: str = option(LOOPBACK, "the address that the gateway listens on", metavar="ADDRESS")
    port: Annotated[int, Field(ge=0, le=65535)] = option(0, "its port (default: any free one)")
    verbose: bool = switch("print every log record", "--verbose")
    files: ConfigFiles = group(ConfigFiles)


class OnDataset(OnBenchmark):
    """The dataset"""

    whole_dataset: ClassVar[bool] = False
    """Whether the command takes every task, whichever tasks the run chose."""
    task_dir: Path | None = option(
        None, "the dataset (default: the one that the run recorded)", "--task_dir --data_dir"
    )
    selection: Selection = group(Selection)


class ScoreSettings(OnDataset):
    """What to score"""

    submission_dir: Path = option(
        ..., "a folder of submissions, or a Kaggle submission.json", "--submission_dir"
    )
    results_dir: Path | None = option(None, "write results.json here", "--results_dir")
    group_by: str | None = _group_by()
    print_logs: bool = switch("print one line for each task", "--print_logs")
    rejudge: bool = switch("run the saved programs again, and keep the new verdicts", "--rejudge")
    reparse: bool = switch("read each answer from its reply again; changes no file", "--reparse")
    reprice: str | None = option(
        None,
        "use today's prices for CONFIG (default: the run's own config); changes no file",
        "--reprice",
        const="",
        metavar="CONFIG",
    )
    judging: Judging = group(Judging)
    files: ConfigFiles = group(ConfigFiles)


class MergeSettings(Options):
    """What to merge"""

    sources: tuple[Path, ...] = option(
        (), "the folders to merge, each a run or a folder of runs", "sources"
    )
    into: Path = option(..., "the folder to make, or to add to")
    task_dir: tuple[Path, ...] = option(
        (),
        "the dataset, if it is no longer where the runs recorded it; may be repeated",
        "--task_dir --data_dir",
        action="append",
    )
    benchmark: str | None = option(None, "a plug-in's file, if the runs used one", metavar="FILE")


class Runs(WithBenchmarkOptions):
    """Which runs"""

    root: Path = option(SUBMISSIONS, "a folder with runs in or below it", "root")
    datasets: Annotated[tuple[str, ...], Pairs] = option(
        (),
        "the datasets of other tools' runs, or those that have moved",
        "--datasets",
        metavar="DATASET",
    )
    group_by: str | None = _group_by()
    selection: Selection = group(Selection)


def named_roles(texts: tuple[str, ...]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for text in texts:
        role, _, config = map(str.strip, text.partition("="))
        if not role or not config or role == "main":
            raise UsageError(f"--role takes ROLE=CONFIG for a role other than main, not {text}.")
        if roles.setdefault(role, config) != config:
            raise UsageError(f"--role names {role} twice. Leave one out.")
    return roles
