"""A result tree as ALE-Bench leaves it, written here from its format."""

import json
from pathlib import Path

import pytest

from tests.benchmarks.ale.contests import change, command, lanterns, needs_sandbox, read, says
from tests.support import PRICE

TREE = Path("tree")
THEIR_KEY = "their-dummy-key-0123456789"
FLAGS = ("--n_repeated_sampling", 2, "--selection_method", "best")


def resume(*more):
    return command(*FLAGS, *more, model=("--model_config_path", "theirs.json"))


def row(benches, score):
    found = {"code_language": "bash", "code": lanterns(benches), "overall_absolute_score": score}
    tokens = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "cost": 0.25}
    return found | {"is_context_length_overflow": False} | tokens


def verdicts(*scores):
    case = {"judge_result": "ACCEPTED", "message": "", "execution_time": 0.5, "memory_usage": 9}
    return {"case_results": [case | {"absolute_score": score} for score in scores]}


def talk(*texts):
    def asks(kind, content):
        return {"content": content, "part_kind": f"{kind}-prompt"}

    history = []
    for number, text in enumerate(texts):
        first = [asks("system", "Their role."), asks("user", ["Their ", "problem."])]
        thought = {"content": "Hm.", "part_kind": "thinking", "signature": f"signed-{text}"}
        history += [
            {"kind": "request", "parts": [asks("user", "Their feedback.")] if number else first},
            {"kind": "response", "parts": [thought, {"content": text, "part_kind": "text"}]},
        ]
    return {"output": texts[-1], "_state": {"message_history": history}}


@pytest.fixture
def theirs(work):
    model = {"model_name": "m", "provider": "anthropic", "settings": {}, "api_key": THEIR_KEY}
    model |= {"base_url": work.fake.url, "pricing": work.models["fake"]["pricing"]}
    work.write("theirs.json", model)
    settings = {"model_name": "theirs", "model_config": model, "n_repeated_sampling": 2}
    settings |= {"n_public_cases": None, "code_language": "bash", "judge_version": "202510"}
    settings |= {"prompt_language": "en", "problem_ids_type": "debug", "selection_method": "best"}
    work.write("tree/experiment_settings.json", settings)
    work.write("tree/results.json", {"lanterns": {"success": True}, "gone": {"success": False}})
    final = {"code": lanterns(2), "rank": 7, "performance": 1450}
    for name, content in {
        "results/repeated_sampling_results": {"0": row(1, 20), "1": row(2, 40)},
        "results/self_refine_results": {"0": row(2, 40), "1": row(3, 9000)},
        "results/final_results": {"repeated_sampling": final, "self_refine_2": {"rank": None}},
        "results/total_cost": {"repeated_sampling": {"total_tokens": 15, "total_cost": 0.25}},
        "conversations/repeated_sampling_conversations_0": talk("zero"),
        "conversations/repeated_sampling_conversations_1": talk("one"),
        "conversations/self_refine_conversations_1": talk("one", "two"),
        "ale_bench_results/repeated_sampling_results_0": verdicts(10, 10),
        "ale_bench_results/repeated_sampling_results_1": verdicts(20, 20),
        "ale_bench_results/self_refine_results_1": verdicts(4000, 5000),
        "ale_bench_results/private_result_repeated_sampling": verdicts(145, 145, 145),
    }.items():
        work.write(f"tree/lanterns/{name}.json", content)


def test_it_is_added_up_with_no_dataset_and_no_model(work, theirs):
    assert work.proctor("ale", "--skip_llm_inference", "True", "--root_path", "tree").code == 0
    assert (TREE / "repeated_sampling.csv").read_text().endswith("\nlanterns,7,1450,15,0.25\n")
    assert THEIR_KEY not in (TREE / "aggregated_results.json").read_text()
    summary = (TREE / "summary.txt").read_text()
    assert "❌ Failed: 1\n   Failed problems: gone\n" in summary
    assert "   Rank - Mean: 7.0, Median: 7.0, Std: 0.0          Range: 7 - 7\n" in summary
    assert "Whole Spend: 0.7500 for 3 replies" in summary

    work.write("tree/lanterns/results/final_results.json", {"repeated_sampling": 7})
    assert "final_results.json is not as" in work.proctor(*resume("--skip_llm_inference")).err


@pytest.mark.slow
@needs_sandbox
def test_it_is_resumed_in_its_own_conversation(work, theirs):
    change(TREE / "lanterns/results/final_results.json", lambda rows: rows.pop("self_refine_2"))
    assert "Resume it once" in work.proctor(*resume("--rejudge")).err
    assert 'prompt_language was "en"' in work.proctor(*resume("-p", "ja")).err
    ahead = work.write("tree/lanterns/conversations/self_refine_conversations_2.json", talk(*"abc"))
    assert "1 request," in work.proctor(*resume("--n_self_refine", 4, "--dry-run")).out
    assert not (TREE / "submissions").exists()
    ahead.unlink()

    work.fake.plays(says(lanterns(5)))
    assert work.proctor(*resume("--n_self_refine", 3)).code == 0
    (request,) = work.fake.requests
    sent = json.dumps(request.body)
    for said in ("Their role.", "Their problem.", "signed-one", "Their feedback.", "signed-two"):
        assert said in sent
    assert "Total score: 9000" in request.prompt
    finals = read(TREE / "lanterns/results/final_results.json")
    assert finals["repeated_sampling"]["overall_absolute_score"] == 435
    assert finals["self_refine_3"]["code"] == lanterns(3)
    whole = read(TREE / "aggregated_results.json")["whole_spend"]["total_cost"]
    assert whole == pytest.approx(0.75 + PRICE)
    assert read(TREE / "lanterns/conversations/repeated_sampling_conversations_0.json") == talk(
        "zero"
    )
    assert THEIR_KEY not in (TREE / "experiment_settings.json").read_text()

    assert work.proctor("ale", "-r", "tree", "--rejudge").code == 0
    assert read(TREE / "lanterns/results/final_results.json")["self_refine_3"]["code"] == lanterns(
        5
    )
    assert len(work.fake.requests) == 1
