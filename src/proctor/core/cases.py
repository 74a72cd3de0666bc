"""What a benchmark and the judge say to each other: programs, suites of cases, and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from pydantic import BaseModel

from proctor.core.errors import ProctorError
from proctor.core.files import MB, Json
from proctor.core.hashing import digest

SCRIPT = "script"
"""The language of APPS and ARC programs: Proctor's own Python, with APPS's implicit imports."""


class JudgeFault(ProctorError):
    """The judge failed. That says nothing about the program, so it is never a verdict."""


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    WRONG_ANSWER = "wrong_answer"
    RUNTIME_ERROR = "runtime_error"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    OUTPUT_LIMIT = "output_limit"
    COMPILE_ERROR = "compile_error"


class Program(BaseModel, frozen=True, defer_build=True):
    source: str
    language: str = SCRIPT
    """A key of the judge's table of languages."""


@dataclass(frozen=True)
class Allowance:
    """What one run may use, over all its processes."""

    cpu: float = 4.0
    wall: float = 10.0
    """Seconds of real time, not counting time spent waiting for a core."""
    memory: int = 2048 * MB
    output: int = 64 * MB
    """The most bytes in any one stream or file."""
    disk: int = 64 * MB
    processes: int = 64
    """The most processes and threads together."""


class CaseResult(BaseModel, frozen=True, defer_build=True):
    verdict: Verdict
    cpu: float = 0.0
    wall: float = 0.0
    waited: float = 0.0
    """Seconds spent waiting for a core, which `wall` leaves out."""
    starved: float = 0.0
    """Seconds of waiting that other work on the machine certainly caused."""
    memory: int = 0
    """Peak bytes."""
    status: int = 0
    """The exit status, or minus the signal that ended it."""
    output: str = ""
    error: str = ""
    """Standard error, or the compiler's messages."""
    message: str = ""
    """The judge's explanation of a failure."""
    facts: Json = {}
    """Whatever else the suite found, such as a score."""


class Station(BaseModel, frozen=True, defer_build=True):
    """The machine, sandbox and toolchain that some cases ran on."""

    host: str
    sandbox: str
    toolchain: str
    cpu: str = ""
    """The processor's model."""


class Judgement(BaseModel, frozen=True, defer_build=True):
    key: str
    """See `judgement_key`."""
    cases: list[CaseResult]
    stations: list[Station] = []

    @property
    def passed(self) -> int:
        return sum(case.verdict is Verdict.ACCEPTED for case in self.cases)

    @property
    def first_failure(self) -> CaseResult | None:
        return next((case for case in self.cases if case.verdict is not Verdict.ACCEPTED), None)


class Streams(NamedTuple):
    """The file descriptors of an interactive program. The stage closes them."""

    stdin: int
    stdout: int


class Stage(Protocol):
    """What a suite uses to run programs in the sandbox."""

    def run(
        self,
        program: Program,
        given: bytes | Streams,
        allowance: Allowance,
        arguments: Sequence[str] = (),
    ) -> CaseResult:
        """Run a program once, compiling it first if need be.

        ACCEPTED here means only that the program exited cleanly within its allowance. The result's
        `output` is not shortened.
        """


class Suite(Protocol):
    """A problem's cases and the way to check them. It is pickled to reach a cluster."""

    @property
    def key(self) -> str:
        """A hash of everything but the program that decides a verdict."""

    def __len__(self) -> int: ...

    def judge(self, index: int, program: Program, stage: Stage) -> CaseResult:
        """Judge one case. This runs in a thread outside the sandbox, which hides the answers."""


class Referee(Protocol):
    """Anything that can judge a program: the judge itself, or a context that records verdicts."""

    async def judge(self, program: Program, suite: Suite, width: int = 1) -> Judgement:
        """Judge every case, up to `width` at once. Raises JudgeFault."""


class Toolchain(BaseModel, frozen=True, defer_build=True):
    """A language's version and libraries, found by running it where the programs will run."""

    language: str
    version: str
    libraries: dict[str, str] = {}


def judgement_key(program: Program, suite: Suite) -> str:
    """Hash a program and its suite. Judgements with equal keys can be reused for each other."""
    return digest([program.language, program.source, suite.key])
