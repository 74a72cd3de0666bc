import re
import shlex

from proctor.commands.reference import reference
from tests.benchmarks.arc.test_dataset import MIRROR, archive
from tests.providers.test_endpoints import redirect
from tests.support import KEY, ROOT

LOCAL = "http://127.0.0.1:8000/v1"


def test_the_flag_reference_is_current():
    assert (ROOT / "docs/flags.md").read_text(encoding="utf-8") == reference(), "run make docs"


def test_the_example_config_in_the_docs_loads(work, monkeypatch):
    page = (ROOT / "docs/configs.md").read_text(encoding="utf-8")
    work.write("models.yml", re.search(r"```yaml\n(models:.*?)```", page, re.DOTALL)[1])
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    assert "Estimated cost: $" in work.run("--dry-run", config="my-model-high").out


def test_the_readmes_commands(work):
    redirect(work)
    work.write(".env", f"OPENAI_API_KEY={KEY}")
    copy = work.write("arc.zip", archive({"data/evaluation/a.json": MIRROR}))
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    for line in "".join(blocks).splitlines():
        program, *words = shlex.split(line.replace(LOCAL, work.fake.url), comments=True)
        if program == "make":  # Those are this suite, and the demo that it tests.
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program != "source":
            result = work.proctor(*words, *(("--source", copy) if "fetch" in words else ()))
            assert (program, result.code) == ("proctor", 0), result.err
    attempts = work.attempts(work.out / "openai/gpt-5.2/arc-agi-1/evaluation")
    assert [attempt["answer"] for attempt in attempts] == [[[1, 2], [3, 4]]] * 2
    page = (work.path / "report.html").read_text("utf-8")
    assert "gpt-5.2" in page and "smol" in page


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, place in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if place:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert place in anchors, (page.name, name, place)
