"""Tasks in Harbor's format, such as Terminal-Bench's: an agent works in a container."""

from proctor.config.registry import Command, Entry, Package, Source

_COMMIT = "69671fbaac6d67a7ef0dfec016cc38a64ef7a77c"
"""Terminal-Bench 2.0, as its published results name it."""
_ARCHIVE = f"https://github.com/laude-institute/terminal-bench-2/archive/{_COMMIT}.tar.gz"

PACKAGE = Package(
    benchmarks={"harbor": Entry("benchmark:Harbor", "tasks:holds_tasks")},
    options=["options:TrialOptions"],
    commands={
        "trajectories": Command(
            "export:Trajectories", "export:export", "Write the trajectories of Harbor's trials."
        )
    },
    datasets={"terminal-bench": Source(_ARCHIVE, _COMMIT, benchmark="harbor")},
)
