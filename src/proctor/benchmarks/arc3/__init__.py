"""ARC-AGI-3: win games on a grid, with no rules given, in as few actions as people need."""

from proctor.config.registry import Package

PACKAGE = Package(
    benchmarks={"arc3": "benchmark:Arc3"},
    options=["options:GameOptions"],
    providers={"random-player": "baseline:RandomPlayer"},
)
