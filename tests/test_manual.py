"""The manual's commands and examples run, and its links and flags exist."""

import json
import re
import shutil
import sys

import pytest

from proctor.commands.reference import reference
from proctor.core.replies import Usage
from tests.benchmarks.arc.test_dataset import MIRROR, archive
from tests.benchmarks.questions.test_named import mmlu_row, publish
from tests.fake import Act
from tests.fake.hub import serving_hub
from tests.fake.provider import UNCUT, oracle
from tests.manual import PAGES, blocks, follow, saved_files
from tests.providers.test_endpoints import redirect
from tests.support import KEY, ROOT, needs_sandbox

WALKTHROUGH = "docs/walkthrough.md"
MARKS = {"reasons": "Fair.", "points_made": 1, "advice": "Go on.", "marks_out_of_ten": 5}
AGENT = f"""#!{sys.executable}
import json, os, sys, urllib.request as http

body = dict(model="gpt-5.2", messages=[dict(role="user", content=sys.argv[1])])
address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = http.Request(address, json.dumps(body).encode())
request.add_header("Authorization", "Bearer " + os.environ["OPENAI_API_KEY"])
print(json.load(http.urlopen(request))["choices"][0]["message"]["content"])
"""
FOREIGN_FLAGS = {"--apply-chat-template", "--cpu-bind", "--jinja", "--model-args", "--user"}


@pytest.fixture
def clone(work, monkeypatch, tmp_path):
    """A reader's clone, with keys and with small stand-ins for what the manual downloads."""
    for folder in ("data/sample", "docs/examples"):
        shutil.copytree(ROOT / folder, work.path / folder)
    redirect(work)
    work.write(".env", f"OPENAI_API_KEY={KEY}\nACME_API_KEY={KEY}")
    work.write("arc-agi-1.zip", archive({"data/evaluation/a.json": MIRROR}))
    work.write("my-agent", AGENT).chmod(0o755)
    work.fake.script = obliging_model
    with serving_hub(monkeypatch, tmp_path) as hub:
        examples = [mmlu_row(n, "law") for n in range(5)]
        mmlu = {"data/test-0.parquet": [mmlu_row(9, "law")], "data/validation-0.parquet": examples}
        publish(hub, "mmlu-pro", mmlu)
        publish(hub, "gsm8k", {"main/test-0.parquet": [{"question": "2 + 2?", "answer": "#### 4"}]})
        yield work


def obliging_model(seen):
    if "response_format" in seen.body:
        return Act(json.dumps(MARKS), usage=UNCUT)
    if "number alone" in seen.prompt:
        return Act("1080\n", usage=UNCUT)
    if "hinges" in seen.prompt and not seen.tool_results:
        return Act("", tools=[("in_stock", {"item": "hinges"})], usage=UNCUT)
    return Act(usage=UNCUT)


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("page", [p for p in PAGES[1:] if blocks(p) and p != WALKTHROUGH])
def test_a_pages_commands_and_examples_run(clone, page):
    follow(clone, page)


@pytest.mark.slow
def test_the_readme(clone):
    results = follow(clone, "README.md")
    assert ["33.3%" in results[line].out for line in results if "sums.py" in line] == [True]
    card = (clone.path / "card.md").read_text("utf-8")
    assert "| gsm8k | 1 | 100.0%" in card and "**mmlu-pro**: MMLU-Pro: " in card
    assert "smol" in (clone.path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_walkthrough(clone):
    tasks = clone.tasks(40)
    usage = Usage(input=100, output=119_980)  # $0.06 a reply, so the low cap stops the run.
    right = oracle(tasks, usage=usage)
    tried = set()

    def only_claude_is_right(seen):
        """It needs its second attempt, so no score is settled while the cap leaves one out."""
        knows = "claude" in seen.body["model"] and "[[" in seen.prompt
        if knows and seen.prompt in tried:
            return right(seen)
        if knows:
            tried.add(seen.prompt)
        return Act(usage=usage)

    clone.fake.script = only_claude_is_right
    download = archive({f"data/evaluation/{t.name}": t.read_text() for t in tasks.iterdir()})
    clone.write("arc-agi-1.zip", download)
    results = follow(clone, WALKTHROUGH)

    def printed_by(ending):
        [result] = [result for line, result in results.items() if line.endswith(ending)]
        return result.out

    assert "Projected cost of the rest: $2.40" in printed_by("--max-cost 15")
    assert ">=" in printed_by("--once")
    assert "A - B: -100.0 points" in printed_by("$B/arc-agi-1/evaluation")
    assert len(clone.fake.requests) == 2 + 2 * 40 * 2  # The two checks, and each attempt once.
    [board] = json.loads((clone.path / "public/results.json").read_text())["boards"]
    assert [run["score"] for run in board["runs"]] == [1, 0]
    assert [run["total_cost"] for run in board["runs"]] == pytest.approx([80 * 0.06] * 2)
    assert board["runs"][0]["provenance"]["dataset_hash"]
    assert "claude-haiku" in (clone.path / "public/table.md").read_text("utf-8")
    assert "claude-haiku" in (clone.path / "public/index.html").read_text("utf-8")


def test_an_example_is_shown_as_its_file_is():
    shown = {name: text for page in PAGES for name, text in saved_files(page).items()}
    examples = {name: text for name, text in shown.items() if name.startswith("docs/")}
    assert examples and examples == {name: (ROOT / name).read_text("utf-8") for name in examples}


def prose(page):
    return re.sub(r"^```.*?^```$", "", (ROOT / page).read_text("utf-8"), flags=re.M | re.S)


def leads_somewhere(folder, link):
    name, _, anchor = link.partition("#")
    if not anchor or not (folder / name).exists():
        return (folder / name).exists()
    headings = re.findall(r"^#+ (.*)", prose(folder / name), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_link_leads_somewhere():
    broken = []
    for page in [ROOT / name for name in (*PAGES, "CHANGELOG.md")]:
        for link in re.findall(r"\]\((?!https:)([^)]*)\)", prose(page)):
            if not leads_somewhere(page.parent, page.name * link.startswith("#") + link):
                broken.append((page.name, link))
    assert broken == []


def test_every_page_that_the_code_names_exists():
    patterns = ("*.yml", "src/**/*.py", "src/**/*.yml", "perf/*.py", "tests/**/test_*.py")
    texts = [file.read_text("utf-8") for pattern in patterns for file in ROOT.glob(pattern)]
    links = set(re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", "\n".join(texts)))
    assert links and [link for link in links if not leads_somewhere(ROOT, link)] == []


def test_the_index_lists_every_page():
    listed = {f"docs/{name}" for name in re.findall(r"\]\(([\w-]+\.md)", prose("docs/README.md"))}
    assert set(PAGES) - listed == {"README.md", "docs/README.md"}


def test_every_flag_in_the_text_exists():
    def flags(text):
        return {flag.replace("_", "-") for flag in re.findall(r"(?<=[` ])--[a-z][\w-]*", text)}

    known = flags(reference()) | FOREIGN_FLAGS | {"--help", "--help-all"}
    pages = [page for page in PAGES if page not in ("docs/performance.md", "docs/contributing.md")]
    assert {page: flags(prose(page)) - known for page in pages} == {page: set() for page in pages}
