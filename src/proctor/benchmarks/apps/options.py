"""APPS's options."""

from pathlib import Path
from typing import Annotated, Literal

from proctor.benchmarks.options import Refining, Templated, Timed
from proctor.core.options import Count, Lower, option

Difficulty = Literal["introductory", "interview", "competition"]
_SCORING = {"identity": False, "scoring": True}


class Rules(Timed):
    """APPS"""

    difficulty: tuple[Annotated[Difficulty, Lower], ...] = option(
        (),
        "only these difficulties, such as APPS's introductory, interview or competition",
        "--difficulty",
        metavar="LEVEL",
        identity=False,
        selects=True,
    )
    samples: Count | None = option(
        None,
        "samples for each task, also in a plug-in (default: 1; all for `proctor judge`)",
        "--samples",
        label="{} samples",
        **_SCORING,
    )
    comparison: Literal["strict", "legacy"] = option(
        "strict",
        "which way of comparing outputs decides an APPS score; both are reported",
        "--comparison",
        label="{} comparison",
        **_SCORING,
    )
    checkers: Path | None = option(
        None,
        "a folder of <id>.py checkers, for APPS problems with several right answers",
        "--checkers",
        identity=False,
        judging=True,
    )


class AppsOptions(Rules, Templated, Refining):
    """APPS"""

    num_attempts: Count | None = option(
        None, "the same as --samples", "--num_attempts", label="{} attempts", **_SCORING
    )
