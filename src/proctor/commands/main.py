"""The `proctor` command."""

import argparse
import atexit
import gc
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from proctor.commands.ctrl_c import never_lost
from proctor.config import registry
from proctor.core.errors import ProctorError, UsageError, suggest
from proctor.core.files import NO_ROOM
from proctor.core.version import __version__
from proctor.report.console import checking_output, complain

# The options that `--help` shows, for the commands that have too many to show all.
_RUN = (
    "model base_url set config datasets benchmark limit dry_run pilot max_cost max_concurrency "
    "update"
)
_ONE_RUN = (
    "config data_dir save_submission_dir task_list_file benchmark limit dry_run max_cost "
    "max_concurrency update"
)
_MATRIX = (
    "configs datasets data_dir run_name save_submission_root benchmark limit dry_run max_cost "
    "max_concurrency update"
)
_TASK = "task_id config data_dir save_submission_dir benchmark print_submission dry_run max_cost"
_WRAP = "command model base_url set config save_submission_dir max_cost max_concurrency"
_SCORE = (
    "submission_dir task_dir results_dir benchmark print_logs group_by rejudge reparse reprice "
    "fail_under json_file"
)
_REPORT = "root html card markdown csv attempts_csv json_file no_transcripts group_by datasets"
_JUDGE = "predictions data_dir benchmark output self_check limit sandbox judge_workers json_file"


def _command(options: str, function: str, summary: str, common: str = "") -> registry.Command:
    paths = f"proctor.commands.options:{options}", f"proctor.commands.{function}"
    return registry.Command(*paths, summary, common)


COMMANDS = {
    "demo": _command("Demo", "demo:demo", "Run and score the samples, offline."),
    "run": _command("Run", "run:run", "Run models on datasets, or resume a run.", _RUN),
    "status": _command("Status", "status:status", "Show runs' progress and scores."),
    "task": _command("Task", "run:task", "Run one task.", _TASK),
    "wrap": _command("Wrap", "wrap:wrap", "Give another harness the cap and the record.", _WRAP),
    "merge": _command("Merge", "merge:merge", "Join the folders of a run's shards."),
    "score": _command("Score", "score:score", "Score a run against its dataset.", _SCORE),
    "report": _command("Report", "report:report", "Rank every run, as a table or a page.", _REPORT),
    "view": _command("View", "report:view", "Browse runs in a local page that updates live."),
    "compare": _command("Compare", "compare:compare", "Test the difference between two runs."),
    "show": _command("Show", "show:show", "Draw tasks and their attempts in the terminal."),
    "logs": _command("Logs", "logs:logs", "Read or follow the logs."),
    "validate": _command("Validate", "score:validate", "Check a run against its dataset."),
    "judge": _command(
        "JudgeFile", "judge:judge", "Judge programs that were made elsewhere.", _JUDGE
    ),
    **registry.commands(),
    "doctor": _command("Doctor", "doctor:doctor", "Check which sandboxes and toolchains work."),
    "models": _command("ListModels", "models:show", "List the configs, prices and keys."),
    "models check": _command("CheckModel", "models:check", "Send a config one tiny request."),
    "data fetch": _command("Fetch", "data:fetch", "Download a public dataset."),
}
# The old scripts in the repository's root and in cli/.
SCRIPTS = {
    "main": COMMANDS["task"],
    "run_all": _command(
        "RunAll", "run:run_one", "Run one config on a dataset, or resume.", _ONE_RUN
    ),
    "run_configs": _command("Run", "run:run_matrix", COMMANDS["run"].summary, _MATRIX),
    "scoring": _command("ScoreWhole", "score:score", COMMANDS["score"].summary, _SCORE),
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    for length in (2, 1):
        if (name := " ".join(words[:length])) in COMMANDS:
            return _execute(COMMANDS[name], words[length:], f"proctor {name}")
    listing = "\n".join(f"  {name:14}{command.summary}" for name, command in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "proctor",
        "%(prog)s COMMAND [options]",
        f"Benchmark language models.\n\ncommands:\n{listing}",
        "`proctor COMMAND --help` lists a command's common options, and `--help-all` every one.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"proctor {__version__}")
    if words and not words[0].startswith("-"):
        parser.error(f"there is no command {words[0]!r}. {suggest(words[0], COMMANDS)}")
    parser.parse_args(words)
    parser.print_help()
    return 2


def script(name: str) -> int:
    """Run a command under its old script's name."""
    return _execute(SCRIPTS[name], sys.argv[1:], Path(sys.argv[0]).name)


def _execute(command: registry.Command, arguments: Sequence[str], prog: str) -> int:
    # Collect garbage rarely, and not at exit: each pass walks all the SDKs' objects. A report
    # keeps nearly everything until it ends, so it collects less often still.
    gc.set_threshold(1_000_000 if command is COMMANDS["report"] else 500_000)
    atexit.register(gc.freeze)
    try:
        with never_lost(), checking_output():
            return _parse_and_run(command, arguments, prog)
    except ProctorError as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        cure = " Free some space, and try again." if error.errno in NO_ROOM else ""
        complain(f"{error.filename or 'A file'}: {error.strerror or error}.{cure}")
        return 1
    except KeyboardInterrupt:
        return 130


def _parse_and_run(command: registry.Command, arguments: Sequence[str], prog: str) -> int:
    from proctor.commands.arguments import parse  # `proctor --help` need not wait for these.
    from proctor.report.output import writing
    from proctor.store.manifest import command_line

    settings = pkgutil.resolve_name(command.options)
    chosen = parse(settings, arguments, prog, command.summary, command.common.split())
    outer = command_line.set([*prog.split(), *arguments])
    try:
        with writing(chosen):
            return int(pkgutil.resolve_name(command.function)(chosen))
    finally:
        command_line.reset(outer)
