"""ARC-AGI-3's options."""

from typing import Annotated, Literal

from pydantic import Field

from proctor.core.benchmark import SampledOptions
from proctor.core.options import Count, Lower, Options, option


class GameOptions(Options):
    """ARC-AGI-3"""

    action_budget: Annotated[float, Field(gt=0, le=1000)] = option(
        5.0,
        "the actions that a level allows, as a multiple of its human baseline",
        label="budget {:g}x",
    )
    context_characters: Count = option(
        175_000, "drop old turns once the conversation is longer than this", label="{:,} characters"
    )
    drop_turns: Annotated[Literal["block", "single"], Lower] = option(
        "block",
        "drop half the context at once, which keeps the prompt cache warm, or one turn at a time",
        label="{} turns dropped",
    )


class Arc3Options(SampledOptions, GameOptions):
    pass
