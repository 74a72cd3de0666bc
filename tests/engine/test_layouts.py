"""Whatever replies a task has had, and wherever it stopped, its file reads back as its record."""

import asyncio
import contextlib
import itertools
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.config.benchmarks import read_settings
from proctor.config.settings import MatrixSettings
from proctor.core.cases import judgement_key
from proctor.core.conversation import own_messages
from proctor.core.record import Origin, RecordedCall
from proctor.core.replies import Cost, Reply, Usage
from proctor.judge.judge import Judge
from proctor.plugin import NoReply
from proctor.replay.replay import Replay
from proctor.replay.result import result_of
from proctor.replay.session import Session
from proctor.running.matrix import run_all
from proctor.store.importing import import_record, read_submission
from proctor.store.journal import Journal, Made
from proctor.store.submissions import as_text
from tests.benchmarks.ale.contests import SAMPLE, lanterns
from tests.support import APPS, ROOT, SAMPLES, needs_sandbox

pytestmark = pytest.mark.grid

ARC = {"data_dir": SAMPLES, "task_id": "mirror"}
GRIDS = ["[[1, 2]]", "[[3], [4]]"]
REFINE = {"n_repeated_sampling": 2, "n_self_refine": 3}
ALE = {"data_dir": SAMPLE, "task_id": "lanterns", "code_language": "bash"}
DOUBTING = ROOT / "docs/examples/second_thoughts.py"
PLUGIN = {"benchmark": DOUBTING, "data_dir": DOUBTING.with_name("arithmetic.jsonl")}


def fenced(tag, *programs):
    return [f"```{tag}\n{program}\n```" for program in programs]


RUNS = [
    pytest.param(PLUGIN, ["1080", "7"], id="Layout"),
    pytest.param(ARC, GRIDS, id="ArcLayout"),
    pytest.param(ARC | {"resample_unparsed": True}, GRIDS, id="ArcLayout, resampling"),
    pytest.param(ARC | {"strategy": "vote", "votes": 3}, GRIDS, id="StrategyLayout"),
    pytest.param(
        ARC | REFINE | {"strategy": "program"},
        fenced("python", *(f"def transform(g): return {g}" for g in ("g", "np.fliplr(g)", "1/0"))),
        id="SearchLayout",
        marks=needs_sandbox,
    ),
    pytest.param(
        {"data_dir": APPS, "samples": 2, "n_self_refine": 2},
        fenced("python", "print(input())", "input()[99]"),
        id="CodeLayout",
        marks=needs_sandbox,
    ),
    pytest.param(
        ALE | REFINE | {"judge_version": "202510"},
        fenced("bash", lanterns(2), "exit 1"),
        id="AleLayout",
        marks=needs_sandbox,
    ),
]
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
TOKENS, DOLLARS = st.integers(1, 10**6), st.integers(0, 640).map(lambda n: n / 64)
WORDS = st.text('a1 "\\\n\r\0é\u2028😀', min_size=1, max_size=8)
REPLIES = st.builds(
    Reply,
    text=WORDS.map("I think {}.".format),
    reasoning=st.none() | WORDS,
    ending=st.sampled_from(["complete", "complete", "truncated", "refused"]),
    usage=st.none() | st.builds(Usage, input=TOKENS, output=TOKENS, cache_read=TOKENS),
    cost=st.none() | st.builds(Cost, input=DOLLARS, output=DOLLARS, reasoning=DOLLARS),
    lost_calls=st.integers(0, 2),
    request_id=st.just(""),
    started=st.just(NOON),
    ended=st.just(NOON + timedelta(seconds=1.5)),
)


@dataclass
class Scripted:
    """Gives the replies in turn. None, and the end of them, is a call that failed."""

    journal: Journal
    replies: list
    referee: Judge
    verdicts: dict

    async def buy(self, question, request_hash, labels):
        if not (self.replies and (reply := self.replies.pop(0))):
            raise NoReply
        own = {"request_id": question.name, "request_hash": request_hash}
        call = RecordedCall(reply.model_copy(update=own), own_messages(question.messages))
        self.journal.answered(question.name, call)

    def interruptible(self):
        return contextlib.nullcontext()

    async def judge(self, program, suite, width=1):
        if (key := judgement_key(program, suite)) not in self.verdicts:
            self.verdicts[key] = await self.referee.judge(program, suite, width)
        return self.verdicts[key]


def essentials(record):
    """ARC's schema keeps a reply's lost calls only in its attempt's sum."""
    replies = {name: c.reply.model_dump(exclude={"lost_calls"}) for name, c in record.calls.items()}
    return replies, replace(record.spend, discarded=0), record.verdicts


@pytest.mark.parametrize(("options", "answers"), RUNS)
def test_a_record_written_and_read_back_is_the_same(work, options, answers):
    chosen = read_settings(MatrixSettings, options | {"config": "fake", "dry_run": True})
    done = run_all(chosen.run, chosen.matrix, as_matrix=False)
    (plan,) = (ended.plan for ended in done.runs.values())
    experiment = plan.experiment
    task = plan.dataset.load(plan.todo[0])
    verdicts = {}
    answering = st.builds(
        lambda reply, text: reply.model_copy(update={"text": f"{reply.text}\n{text}"}),
        REPLIES,
        st.sampled_from(answers),
    )

    def outcome(journal, live=None):
        session = Session(experiment, task, journal, live, live)
        result = result_of(loop.run(Replay(session).run()))
        return result.complete, result.score, {**journal.record.results}

    @settings(max_examples=12)
    @given(st.lists(answering | REPLIES, min_size=4, max_size=4), st.integers(0, 5))
    def check(replies, failing):
        journal = Journal(task.id)
        journal.begin(task.digest, experiment.code_key, Origin("fake", "fake-1"))
        replies = [*itertools.islice(itertools.cycle(replies), 12)]
        replies[failing] = None if failing else replies[0]
        expected = outcome(journal, Scripted(journal, replies, judge, verdicts))
        text = as_text(experiment.layout.write(journal.record, task))
        again = read_submission(experiment, json.loads(text), task)
        assert essentials(again) == essentials(journal.record)
        imported = Journal(task.id)
        import_record(imported, again, Made(experiment.inputs_key(task)), None)
        assert outcome(imported) == expected

    with asyncio.Runner() as loop, Judge(plan.settings.judging) as judge:
        check()
