"""`proctor ale`, from the command line to the result tree."""

import json
import shutil
import signal
import threading
from pathlib import Path

import pytest

from proctor.providers.prompt_cache import unmarked
from proctor.store.record_files import RecordReader
from tests.benchmarks.ale.contests import (
    BASH,
    SAMPLE,
    SOUNDER,
    command,
    copy,
    lanterns,
    needs_sandbox,
    read,
    says,
)
from tests.fake import Act
from tests.fake.provider import error
from tests.support import PRICE, finish

pytestmark = needs_sandbox
TREE = Path("tree")
RESULTS = TREE / "lanterns/results"
SEARCH = ("--n_repeated_sampling", 3, "--n_self_refine", 3, "--max_repeated_sampling_workers", 1)
INLINE_KEY = "inline-dummy-key-0123456789"


def judged():
    return (TREE / "logs/lanterns.jsonl").read_text().count("Judged: ")


def test_json_has_the_trees_totals(work):
    work.fake.script = lambda _: says(lanterns(2))
    assert json.loads(work.proctor(*command("--dry-run", "--json")).out)["tasks_to_run"] == 1
    ran = json.loads(work.proctor(*command("--json")).out)
    assert (
        ran["total_cost"] == ran["aggregated"]["whole_spend"]["total_cost"] == pytest.approx(PRICE)
    )
    assert ran["aggregated"] == read(TREE / "aggregated_results.json")


def test_it_samples_refines_ranks_and_writes_the_tree(work):
    model = {"model_name": "m", "provider": "vllm-chat", "settings": {"temperature": 1.0}}
    model["base_url"] = work.fake.url
    work.write("llm_configs/mine.json", model | {"api_key": INLINE_KEY})
    cut_short = says(lanterns(3), ending="truncated")
    work.fake.plays(
        says(lanterns(2)), Act("No idea."), cut_short, says("echo 1"), says(lanterns(5))
    )
    flags = (*SEARCH, "--n_public_cases", "None", "--use_statement_image=False")
    result = work.proctor(*command(*flags, model=("--model_config_path", "mine")))
    assert result.code == 0, result.err
    assert len(work.fake.requests) == 5

    samples, versions = (read(p) for p in sorted(RESULTS.glob("*[ge]_results.json")))
    scores = [row["overall_absolute_score"] for row in samples.values()]
    assert scores[1] == -1 < scores[0] < scores[2]
    assert (
        versions["0"]
        == samples["0"]
        == {
            "code_language": "bash",
            "code": lanterns(2),
            "overall_absolute_score": scores[0],
            "is_context_length_overflow": False,
            "input_tokens": 1000,
            "output_tokens": 300,
            "total_tokens": 1300,
            "cost": None,
        }
    )
    turns = work.fake.requests[-1].body["messages"]
    assert [turn["role"][0] for turn in turns] == [*"suauau"]
    assert "GNU bash" in turns[1]["content"]
    assert f"Total score: {scores[0]}" in turns[3]["content"]
    assert "WRONG_ANSWER" in turns[5]["content"]
    assert "expected 10 numbers" in turns[5]["content"]

    finals = read(RESULTS / "final_results.json")
    assert [*finals] == ["repeated_sampling", "self_refine_1", "self_refine_2", "self_refine_3"]
    assert [row["code"] for row in finals.values()] == [lanterns(2)] * 3 + [lanterns(5)]
    assert judged() == 4 + 2
    last, private = finals["self_refine_3"], TREE / "lanterns/ale_bench_results"
    cases = read(private / "private_result_self_refine_3.json")["case_results"]
    assert last["overall_absolute_score"] == sum(case["absolute_score"] for case in cases)
    assert (len(cases), last["field_size"]) == (3, 12)
    spent = read(RESULTS / "total_cost.json")["self_refine_2"]
    assert (spent["total_tokens"], spent["whole_tokens"], spent["total_cost"]) == (2600, 5200, None)
    assert (TREE / "self_refine_3.csv").read_text() == (
        f",rank,performance,total_tokens,total_cost\nlanterns,{last['rank']},{last['performance']},3900,\n"
    )
    totals = read(TREE / "aggregated_results.json")
    assert totals["experiment_settings"]["model_config"] == model
    assert (totals["best_method"], totals["whole_spend"]["replies"]) == ("self_refine_3", 5)
    assert "Total Cost: unknown" in (TREE / "summary.txt").read_text()
    assert not [p for p in TREE.rglob("*") if p.is_file() and INLINE_KEY in p.read_text()]

    shutil.rmtree(TREE / "submissions")
    assert work.proctor(*command(*flags, model=("--model_config_path", "mine"))).code == 0
    assert (len(work.fake.requests), judged()) == (5, 6)
    assert read(RESULTS / "final_results.json") == finals


@pytest.mark.slow
def test_the_trees_of_shards_merge_into_one(work):
    work.fake.script = lambda _: says(lanterns(2))
    flags = ("--problem_ids", "lanterns,soundings")
    for n in (1, 2):
        shard = work.proctor(*command(*flags, "--shard", f"{n}/2", problem=None, root=f"tree{n}"))
        assert (shard.code, len(work.fake.requests)) == (0, n), shard.err
        assert f"proctor merge tree{n}" in shard.out
        assert len(read(Path(f"tree{n}/results.json"))) == 1
    assert work.proctor("merge", "tree1", "tree2", "--into", TREE).code == 0
    assert (work.proctor(*command(*flags, problem=None)).code, len(work.fake.requests)) == (0, 2)
    assert [status["success"] for status in read(TREE / "results.json").values()] == [True] * 2


def test_no_private_input_reaches_a_prompt(work):
    work.fake.plays(says("cat >&2; read _; exit 1"))
    for versions in (1, 3):  # So that the private cases have run before the last two prompts.
        assert work.proctor(*command("--n_self_refine", versions)).code == 0
    inputs = Path.home().glob(".cache/ale-bench/proctor/inputs/*/in")
    public, private = sorted(
        ([f.read_text() for f in sorted(d.iterdir())] for d in inputs), key=len
    )
    said = "\n".join(seen.prompt for seen in work.fake.requests)
    assert (len(work.fake.requests), said.count(public[0].strip())) == (3, 2)
    assert not [text for text in private if text[:60] in said]
    assert read(RESULTS / "final_results.json")["self_refine_3"]["rank"] == 12


def test_a_kill_in_the_middle_of_refinement_buys_and_judges_nothing_twice(work):
    work.model(wire="messages")
    replies = [says(lanterns(n), signature="c2lnbmVk") for n in range(1, 6)]
    work.fake.plays(*replies[:4], says("", hold=threading.Event()), replies[4])
    process = work.fork(*command(*SEARCH))
    work.fake.wait_for(lambda: len(work.fake.requests) == 5)
    process.kill()
    process.wait()
    entries = RecordReader(TREE / "submissions/.proctor/record").read("lanterns")
    before = [entry["judgement"] for entry in entries if entry["kind"] == "verdict"]

    assert work.proctor(*command(*SEARCH)).code == 0
    *_, lost, again = work.fake.requests
    assert (len(work.fake.requests), len(work.fake.answered)) == (6, 5)
    assert unmarked(again.body) == unmarked(lost.body)
    assert json.dumps(again.body).count("c2lnbmVk") == 2
    search = read(TREE / "submissions/lanterns.json")["search"]
    kept = [c["judgement"] for c in (*search["samples"].values(), search["refinements"][0])]
    assert kept == before
    stored = read(TREE / "submissions/lanterns.json")
    assert judged() == 5 + len(stored["private"])
    whole = read(TREE / "aggregated_results.json")["whole_spend"]
    assert (whole["total_cost"], whole["lost_calls"]) == (pytest.approx(5 * PRICE), 1)


def test_an_outage_is_a_failed_problem_beside_the_mean_until_it_is_resumed(work):
    both = command("--max_parallel_problems", 2, "--max_concurrent_llm_calls", 1, problem=None)
    work.fake.script = lambda seen: (
        error(400, "Not today") if "Soundings" in seen.prompt else says(lanterns(5), delay=0.05)
    )
    result = work.proctor(*both)
    assert (result.code, work.fake.most_in_flight) == (1, 1)
    assert "1 of 2" in result.out
    assert "Not today" in read(TREE / "results.json")["soundings"]["message"]
    method = read(TREE / "aggregated_results.json")["method_statistics"]["self_refine_1"]
    assert (method["problem_count"], method["failed_problem_count"]) == (1, 1)

    work.fake.plays(says(SOUNDER))
    assert work.proctor(*command(problem="soundings")).code == 0
    assert len(work.fake.answered) == 2
    assert read(TREE / "aggregated_results.json")["evaluation_summary"]["failed_problems"] == 0
    assert "selection_method was median" in work.proctor(*both, "--selection_method", "best").err


def test_a_problem_is_in_the_tree_as_it_ends_and_an_interrupt_adds_up(work):
    hold = threading.Event()
    work.fake.plays(says(lanterns(5)), says(SOUNDER, hold=hold))
    process = work.fork(*command(problem=None))
    work.fake.wait_for((TREE / "results.json").exists)
    process.send_signal(signal.SIGINT)
    assert any("Letting the requests" in line for line in process.stdout)
    hold.set()
    assert finish(process).code == 130
    totals = read(TREE / "aggregated_results.json")
    assert totals["evaluation_summary"]["failed_problem_ids"] == ["soundings"]
    assert totals["whole_spend"]["replies"] == 2


def test_an_overflow_ends_refinement_for_good(work):
    def script(seen):
        sounding = "Soundings" in json.dumps(seen.body)
        if not seen.prompt.startswith("Verdict"):
            return says(SOUNDER if sounding else lanterns(1))
        too_long = error(400, "maximum context length is 9")
        return too_long if sounding else says(lanterns(5), ending="truncated")

    work.fake.script = script
    for versions in (4, 8):
        assert work.proctor(*command("--n_self_refine", versions, problem=None)).code == 0
    assert len(work.fake.requests) == 4
    assert read(RESULTS / "final_results.json")["self_refine_8"]["code"] == lanterns(1)
    for name, replies in (("lanterns", 2), ("soundings", 1)):
        row = read(TREE / name / "results/self_refine_results.json")["1"]
        assert (row["is_context_length_overflow"], row["code"]) == (True, "")
        spent = read(TREE / name / "results/total_cost.json")["self_refine_8"]["total_cost"]
        assert spent == pytest.approx(replies * PRICE)


@pytest.mark.slow
def test_a_matrix_run_is_scored_without_tools_and_rejudged_with_them(work, monkeypatch):
    folder = copy(work)
    work.fake.plays(says(lanterns(5)))
    matrix = ("--configs", "fake", "--datasets", f"ale={folder}", "--problem_ids", "lanterns")
    assert finish(work.fork("run", *matrix, *BASH)).code == 0
    work.out /= "fake/ale"
    work.write("contests/lanterns/tools/tester.py", "import os; os.write(2, b'Score = 999')")
    assert work.score("--rejudge")["mean"] == 3000

    shutil.rmtree(folder / "lanterns/tools")
    monkeypatch.setenv("PATH", "")
    assert work.score()["mean"] == 3000
    shown = work.proctor("show", work.out).out
    assert "Private cases" in shown and "System" in shown
    assert len(work.fake.requests) == 1


@pytest.mark.slow
def test_a_rejudging_buys_nothing_and_leaves_no_stale_figure(work):
    folder = copy(work)
    work.fake.plays(says(lanterns(5)))
    assert "holds no results.json" in work.proctor(*command("--rejudge", data=folder)).err
    for versions in (3, 4):
        assert work.proctor(*command("--n_self_refine", versions, data=folder)).code == 0
    assert not [*TREE.rglob("*self_refine_3.*")]

    work.write("contests/lanterns/tools/tester.py", "import os; os.write(2, b'Score = 999')")
    assert "no dry run" in work.proctor(*command("--rejudge", "--dry-run", data=folder)).err
    assert "no programs for" in work.proctor(*command("--rejudge", problem="x", data=folder)).err
    assert work.proctor(*command("--rejudge", data=folder, problem=None)).code == 0
    assert "lanterns,1,3000," in (TREE / "self_refine_4.csv").read_text()
    assert len(work.fake.requests) == 4


def test_what_cannot_be_judged_is_refused_before_any_request(work, monkeypatch):
    folder = copy(work)
    (folder / "lanterns/tools/gen.py").write_text("raise OSError('no inputs today')")
    for arguments, said in (
        (command(data=folder), "gen failed (OSError: no inputs today)"),
        (command(problem="lantern"), "Did you mean lanterns?"),
        (command(language=("-j", "201907", "-c", "bash")), "201907 has no bash"),
        (("ale", "--data_dir", SAMPLE), "--model_config_path FILE or --config NAME"),
    ):
        assert said in work.proctor(*arguments).err
    monkeypatch.setenv("PATH", str(Path(shutil.which("bwrap") or "/bin/sh").parent))
    assert "not on PATH" in work.proctor(*command(language=("-j", "202510", "-c", "lean"))).err
    assert not (work.fake.requests or TREE.exists())


def test_the_reference_setting_yields_to_flags(work):
    result = work.proctor(*command("--reference", "--n_self_refine", 2, "--dry-run", problem=None))
    assert "2 tasks to run: 32 requests" in result.out
    assert not TREE.exists()
