"""The named datasets, downloaded from a loopback hub that holds rows in their columns."""

import ast
import io
import json
import re
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from proctor.benchmarks.questions import named
from proctor.config import registry
from proctor.config.datasets import listed_datasets
from tests.fake import Act
from tests.fake.hub import TOKEN, serving_hub
from tests.support import ROOT

SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with serving_hub(monkeypatch, tmp_path) as hub:
        yield hub


def publish(hub, name, files, **options):
    source = registry.datasets()[name]
    encoded = {path: encode(path, rows) for path, rows in files.items()}
    hub.add(source.place, encoded, revision=source.revision, **options)


def encode(path, rows):
    if path.endswith(".parquet"):
        file = io.BytesIO()
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
        return file.getvalue()
    if path.endswith(".csv"):
        return "\n".join(map(",".join, [rows[0], *(row.values() for row in rows)])).encode()
    return "\n".join(map(json.dumps, rows)).encode()


def ran(work, *arguments):
    result = work.run(*arguments)
    assert result.code == 0, result.err
    return result


def test_every_name_is_pinned_and_has_a_benchmark(hub):
    for name, source in registry.datasets().items():
        is_commit = source.is_on_hub or source.is_archive
        assert re.fullmatch("[0-9a-f]{40}" if is_commit else "[0-9a-f]{64}", source.revision)
        assert listed_datasets([name])[name].benchmark in registry.benchmarks()
    assert not hub.requests


def test_the_methods_import_only_the_plug_in_api_and_the_benchmark():
    tree = ast.parse(Path(named.__file__).read_text())
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    ours = {name for name in modules if name.startswith("proctor") and ".questions" not in name}
    assert ours == {"proctor.plugin"}


def mmlu_row(number, category):
    return {
        "question_id": number,
        "question": f"{category} {number}?",
        "options": ["x", "y", "N/A"],
        "answer": "B",
        "cot_content": f"A: On {category}. The answer is (B).",
        "category": category,
    }


def test_mmlu_pro_is_downloaded_once_and_takes_examples_of_the_same_category(work, hub):
    examples = [mmlu_row(n, subject) for subject in ("law", "math") for n in range(5)]
    files = {
        "data/test-00000-of-00001.parquet": [mmlu_row(70, "math")],
        "data/validation-00000-of-00001.parquet": examples,
    }
    publish(hub, "mmlu-pro", files)
    assert "Downloading" in ran(work, "--data_dir", "mmlu-pro", "--dry-run").err
    hub.requests.clear()
    work.fake.plays(Act(text="The answer is (B)."))
    assert "Downloading" not in ran(work, "--data_dir", "mmlu-pro").err
    [seen] = work.fake.requests
    shown = [turn["content"] for turn in seen.body["messages"] if turn["role"] == "assistant"]
    assert shown == ["On math. The answer is (B)."] * 5
    assert "N/A" not in seen.prompt
    scored = work.score()
    assert scored["score"] == 1
    assert registry.datasets()["mmlu-pro"].revision in scored["provenance"]["dataset_source"]
    assert not hub.requests


def test_a_local_copy_needs_no_hub_unless_it_wants_examples(work):
    work.write("m.json", [mmlu_row(1, "law")])
    arguments = ["--benchmark", "mmlu-pro", "--data_dir", "m.json"]
    assert "--shots 0" in work.run(*arguments).err
    ran(work, *arguments, "--shots", 0)


def test_gpqa_says_how_to_get_access_and_keeps_its_text_off_the_page(work, hub, monkeypatch):
    row = {"Record ID": "r1", "Question": "Secret riddle?", "Correct Answer": "right"}
    row |= {f"Incorrect Answer {n}": f"wrong{n}" for n in (1, 2, 3)}
    row |= {"High-level domain": "Physics", "Explanation": "Secret reason"}
    publish(hub, "gpqa-diamond", {"gpqa_diamond.csv": [row], "gpqa_main.csv": [row]}, gated=True)
    assert "accept its terms" in work.run("--data_dir", "gpqa-diamond").err
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    work.fake.script = lambda seen: Act(
        text="Secret thought.\nAnswer: " + re.search(r"(\w)\. right", seen.prompt)[1]
    )
    arguments = ["--data_dir", "gpqa-diamond", "--samples", 6]
    ran(work, *arguments)
    assert len({seen.act.text for seen in work.fake.requests}) > 1
    assert work.score()["score"] == 1
    shown = work.proctor("show", work.out, "--full").out
    assert "--reveal-questions" in shown
    assert "Secret" not in shown
    ran(work, *arguments, "--reveal-questions")
    assert "Secret riddle" in work.proctor("show", work.out, "--full").out
    assert len(work.fake.requests) == 6


@pytest.mark.parametrize(
    ("name", "file", "row", "requests"),
    [
        ("aime-2024", "aime_2024_problems.parquet", {"ID": "I-1", "Problem": "p", "Answer": 70}, 4),
        ("aime-2025", "test.jsonl", {"id": "0", "problem": "p", "answer": "070"}, 4),
        ("aime-2026", "aime2026.jsonl", {"id": 1, "problem": "p", "answer": 70}, 4),
        (
            "hmmt",
            "data/train-00000-of-00001.parquet",
            {"problem_idx": 1, "problem": "p", "answer": "70", "problem_type": ["Algebra"]},
            4,
        ),
        ("math-500", "test.jsonl", {"unique_id": "a/1.json", "problem": "p", "answer": "70"}, 1),
        ("gsm8k", "main/test-00000-of-00001.parquet", {"question": "p", "answer": "7\n#### 70"}, 1),
    ],
)
def test_a_name_runs_by_its_own_method(work, hub, name, file, row, requests):
    publish(hub, name, {file: [row]})
    work.fake.plays(Act(text=r"It is \boxed{70}."))
    ran(work, "--datasets", name)
    work.out = work.out / "fake" / name
    assert len(work.fake.requests) == requests
    scored = work.score()
    assert scored["score"] == 1
    assert scored["provenance"]["benchmark"] == name


def test_hle_reports_its_calibration_error(work, hub):
    rows = [{"id": word, "question": word, "answer": "k", "image": ""} for word in ("aa", "bb")]
    publish(hub, "hle", {"data/test-00000-of-00001.parquet": rows})

    def script(seen):
        if "<key>" in seen.prompt:
            return Act(text=json.dumps({"reasons": "Secret", "correct": "\naa\n" in seen.prompt}))
        return Act(text="Answer: k\n**Confidence:** 80%")

    work.fake.script = script
    ran(work, "--data_dir", "hle", "--role", "grader=fake")
    scored = work.score()
    assert scored["calibration_error"] == pytest.approx(0.3)
    assert "Secret" not in str(scored)


def test_calibration_counts_every_bin():
    pairs = [[0.2, 0]] * 100 + [[0.9, 0]] * 150
    assert named.calibration_error(pairs) == pytest.approx((0.4 * 0.04 + 0.6 * 0.81) ** 0.5)


def test_simpleqa_reports_its_f_score(work):
    marks = ["correct", "incorrect", "not attempted", "not attempted"]
    rows = [{"metadata": "{'topic': 'Art'}", "problem": "p", "answer": mark} for mark in marks]
    work.write("s.csv", encode("s.csv", rows))

    def script(seen):
        key = re.search(r"<key>\n(.*)", seen.prompt)
        return Act(text=json.dumps({"reasons": "", "mark": key and key[1]}))

    work.fake.script = script
    ran(work, "--benchmark", "simpleqa", "--data_dir", "s.csv", "--role", "grader=fake")
    scored = work.score()
    assert scored["correct_when_attempted"] == 0.5
    assert scored["f_score"] == pytest.approx(1 / 3)


def test_livecodebench_takes_all_its_releases_or_the_last(work, hub):
    publish(hub, "livecodebench", {f"test{n}.jsonl": [{"n": n}] for n in ("", 2, 6)})
    for name, files in [("livecodebench", 3), ("livecodebench-v6", 1)]:
        assert work.proctor("data", "fetch", name, "--dest", name + "-copy").code == 0
        assert len(list(Path(name + "-copy").iterdir())) == files


def test_a_file_that_is_not_the_pinned_one_is_refused(work):
    work.write("other.gz", "{}")
    result = work.proctor("data", "fetch", "mbpp-plus", "--source", "other.gz")
    assert "is not the pinned file" in result.err


@needs_shared
@pytest.mark.parametrize(
    ("name", "file"), [("humaneval-plus", "HumanEvalPlus"), ("mbpp-plus", "MbppPlus")]
)
def test_the_real_evalplus_files_have_the_pinned_hashes(work, name, file):
    copy = SHARED / f"evalplus/{file}.jsonl.gz"
    assert work.proctor("data", "fetch", name, "--source", copy).code == 0
    ran(work, "--data_dir", name, "--limit", 1, "--dry-run")


def real_mmlu_pro():
    with zipfile.ZipFile(next((SHARED / "mmlu-pro").glob("*.zip"))) as archive:
        return json.loads(archive.read(archive.namelist()[0]))


@needs_shared
@pytest.mark.slow
def test_a_whole_run_on_real_replies_has_the_official_verdicts(work):
    rows = {str(row["question_id"]): row for row in real_mmlu_pro()}
    # Some questions occur twice, so the id tells the server which reply to give.
    tagged = [row | {"question": f"{name} {row['question']}"} for name, row in rows.items()]
    work.write("m.json", tagged)
    work.fake.script = lambda seen: Act(text=rows[seen.prompt.split()[0]]["model_outputs"])
    ran(work, "--benchmark", "mmlu-pro", "--data_dir", "m.json", "--shots", 0)
    scores = {name: task["score"] for name, task in work.score()["task_results"].items()}
    assert scores == {name: row["pred"] == row["answer"] for name, row in rows.items()}


@needs_shared
def test_mmlu_pro_reads_real_replies_as_the_official_scorer_does():
    rows = real_mmlu_pro()
    benchmark = named.MmluPro(named.MmluPro.Options())
    read = [benchmark.read(row["model_outputs"], "choice", row["options"]) for row in rows]
    assert read == [row["pred"] for row in rows]
    assert sum(letter == row["answer"] for letter, row in zip(read, rows, strict=True)) == 8444
