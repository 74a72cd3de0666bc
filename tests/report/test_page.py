"""The page and the live view, in Chromium."""

import http.client
import re
import threading
from dataclasses import replace
from pathlib import Path

from proctor.report.page import build
from tests.fake import oracle
from tests.report.runs import DATASET, HOSTILE, IDS, write_contest, write_manifest, write_run
from tests.support import APPS, SAMPLES, finish, needs_sandbox


def publish(work, *flags):
    assert work.proctor("report", "runs", *DATASET, "--html", "r.html", *flags).code == 0
    return Path("r.html").resolve().as_uri()


def serve(work, *arguments):
    said = work.fork("view", *arguments).stdout.readline()
    return re.search(r"http://127.0.0.1:(\d+)/\?token=(\w+)", said)


def tasks(page):
    return page.locator("#grid tbody th").all_text_contents()


def test_the_page_ranks_plots_filters_and_works_by_keyboard(work, page):
    for name, solved, cost in (("strong", 6, 1), ("weak", 2, 0.01), ("middle", 4, 0.1)):
        write_run(work, name, solved, cost)
    write_run(work, "unpriced", 1, ids=IDS[:7])
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := publish(work))
    assert page.locator(".score").all_inner_texts() == ["75.0%", "50.0%", "25.0%", "≥ 12.5%"]
    high, middle, low = (
        float(c.get_attribute("cx")) for c in page.locator(".best circle:visible").all()
    )
    assert abs((high - middle) - (middle - low)) < 0.5 < high - middle
    assert "unknown: unpriced" in page.inner_text(".caption")

    page.select_option("[name=show]", "differ")
    assert tasks(page) == IDS[1:6]
    page.fill("[name=find]", "R")
    assert tasks(page) == ["gravity", "mirror"]
    page.focus("[name=order]")
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#attempts .cross")
    assert page.url.endswith("task=mirror&run=middle")
    assert page.inner_text("#attempts").count("1 cell differs") == 2
    page.keyboard.press("ArrowLeft")
    page.wait_for_selector("#attempts h3 .solved")
    page.keyboard.press("Escape")
    page.wait_for_selector("#grid a:focus[title^='gravity, middle']")

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (len(backgrounds), fetched) == (2, [address])


def test_every_exhibit_is_drawn_and_foreign_text_stays_text(work, page, contest):
    write_contest(work, "c", [1200, 800])
    write_run(work, "m", 8, 1, reply=HOSTILE + "\ud800")
    write_manifest(work, "m", config=HOSTILE + "\ud800")
    page.goto(publish(work) + "#task=mirror")
    page.click("#attempts summary:has-text('Reply')")
    assert HOSTILE in page.text_content("#attempts details[open] pre")
    page.click("#close")
    assert HOSTILE in page.text_content(".ranks tbody th")
    page.click(".top a:has-text('CONTEST')")
    page.click("#grid a:has-text('1200')")
    page.wait_for_selector(".curve")
    assert (page.locator(".curve circle").count(), page.locator(".curve .wrong").count()) == (2, 1)
    assert "L" not in page.get_attribute(".trace", "d")
    assert page.is_visible("#attempts details pre")
    assert page.text_content("#attempts").count(HOSTILE) == 3
    assert page.locator("img").count() == 0


@needs_sandbox
def test_programs_are_shown_with_their_verdicts_unless_the_page_is_private(work, page):
    apps = ("--config", "replayed-apps", "--data_dir", APPS, "--task_id", "0002", "--samples", 2)
    ale = ("--config", "replayed-ale", "--data_dir", APPS.with_name("ale"), "-c", "python")
    finish(work.fork("run", *apps, "--save_submission_dir", "runs/apps"))
    finish(work.fork("ale", *ale, "--problem_ids", "lanterns", "--root_path", "runs/ale"))
    page.goto((address := publish(work)) + "#task=0002")
    assert page.inner_text("#attempts td.wrong") == "runtime error"
    assert "It ended with an error.\nTraceback" in page.inner_text("#attempts")
    page.goto(address + "#task=lanterns")
    page.wait_for_selector(".curve circle")
    shown = page.inner_text("#attempts")
    assert "rank of 12" in shown and "Public cases: 194 in all" in shown
    assert page.locator("#attempts td.solved").count() == 5

    content = re.compile("balloon|longest_calm|ValueError|benches")
    assert content.search(shown)
    files = ("--json", "r.json", "--attempts-csv", "r.csv", "--markdown", "r.md")
    publish(work, "--no-transcripts", *files)
    assert not any(content.search(file.read_text()) for file in Path().glob("r.*"))
    assert "application/gzip" not in Path("r.html").read_text()


def test_a_long_grid_grows_as_it_is_scrolled(work, page):
    write_manifest(work, "m", work.tasks(130))
    page.goto(publish(work))
    assert 20 < len(tasks(page)) < 130
    page.wait_for_function(
        """() => {
            document.querySelector("#grid-frame").scrollTop = 1e6;
            return document.querySelector("#grid").rows.length > 130;
        }"""
    )
    assert tasks(page) == [f"t{n:03}" for n in range(130)]


def test_the_page_says_what_it_leaves_out(work, page, monkeypatch):
    monkeypatch.setattr(build, "TEXT_ROOM", 8000)
    write_run(work, "m", 8, reply="Start. " + "Hmm. " * 2000 + "End.")
    page.goto(publish(work) + "#task=mirror")
    reply = page.text_content("#attempts details:has-text('Reply') pre")
    assert re.fullmatch(r"Start\..*characters left out.*End\.", reply, re.DOTALL)
    assert len(reply) < 1100 and "8 long texts" in page.text_content("footer")
    page.goto("about:blank")
    page.goto(publish(work, "--no-transcripts") + "#task=mirror")
    assert "leaves out" in page.inner_text("#attempts .alert")
    assert page.locator(".pack").count() == 0


def test_the_view_follows_a_run_and_has_whole_transcripts(work, page):
    hold, knows = threading.Event(), oracle(SAMPLES, reasoning="Hmm. " * 50_000)
    work.fake.script = lambda seen: replace(knows(seen), hold=hold)
    run = work.fork("run", "--config", "fake", "--limit", 1)
    work.fake.wait_for(lambda: work.fake.requests)
    page.goto(serve(work)[0] + f"#task={IDS[0]}")
    page.wait_for_selector("#attempts .not_run")
    assert page.text_content(".tag.live") == "running"
    hold.set()
    finish(run)
    page.wait_for_selector("#attempts h3 .solved")
    page.wait_for_selector(".tag.live", state="detached")
    assert page.text_content(".score") == "100.0%"
    assert page.text_content(".board .lead").startswith("1 of 8 tasks")
    assert len(page.text_content("#attempts details:has-text('Reasoning') pre")) >= 249_999


def test_the_server_gives_nothing_without_its_own_token(work):
    write_run(work, "m", 8)
    _, port, token = serve(work, "runs", *DATASET).group(0, 1, 2)
    another = serve(work, "runs", *DATASET)[2]

    def get(path, host="localhost"):
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=30)
        connection.request("GET", path, headers={"Host": host})
        with connection.getresponse() as response:
            return response.status, token in f"{response.headers} {response.read().decode()}"

    for path in ("/?", "/task?run=m&id=mirror&", "/compare?a=m&b=m&"):
        assert get(f"{path}token={token}") == (200, False)
        for wrong in ("", "token=", f"token={another}", f"token={token[:-1]}", "token=%C3%A9%FF"):
            assert get(path + wrong) == (403, False)
    assert get("/", "example.test") == (403, False)


def test_the_server_gives_only_its_runs_and_only_under_its_own_name(work):
    run = write_run(work, "m", 8)
    (run / "gravity.json").rename(work.path / "outside.json")
    (run / "gravity.json").symlink_to(work.path / "outside.json")
    _, port, token = serve(work, "runs", *DATASET).group(0, 1, 2)

    def status(path, host=f"localhost:{port}"):
        path += f"&token={token}" if "?" in path else f"?token={token}"
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=30)
        connection.request("GET", path, headers={"Host": host})
        with connection.getresponse() as response:
            return response.status

    assert [status("/"), status("/task?run=m&id=mirror")] == [200, 200]
    assert {status("/", host) for host in ("example.test", "localhost.example.test", "")} == {403}
    paths = ["/../models.yml", "/m/mirror.json", "/task?run=..&id=outside", "/task"]
    paths += ["/task?run=m&id=../../outside", "/task?run=m&id=gravity"]
    assert set(map(status, paths)) == {404}
    assert "Change --port" in work.proctor("view", "runs", "--port", port).err
