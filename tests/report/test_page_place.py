"""The page keeps the reader's place, fits a phone, and needs no mouse."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from proctor.core.exhibits import Curve, Listing, Passage, Section
from proctor.core.results import Outcome, Totals
from tests.report.runs import DATASET, IDS, Contest, write_contest, write_manifest, write_run
from tests.report.test_page import publish, serve, tasks
from tests.report.test_playback import game
from tests.support import SAMPLES, finish

pytestmark = pytest.mark.slow

PLACE = """() => [
    location.hash,
    ...["#grid-frame", "#task-body", "#attempts details[open] pre"]
        .map((name) => document.querySelector(name)?.scrollTop),
    Math.round(document.querySelector("#grid-frame").getBoundingClientRect().top / 3),
    document.activeElement === window.focused,
    document.querySelector(".provenance:not([hidden] *)").open,
]"""
CLIPPED = """() => [...document.querySelectorAll("html, body *")].filter((node) => {
    const mayScroll = innerWidth > 900 ? ", #grid-frame, .listing, .notes" : "";
    if (!node.checkVisibility() || node.closest(`select${mayScroll}`)) return false;
    const { left, right } = node.getBoundingClientRect();
    const scrolls = node.offsetWidth && node.scrollWidth > node.clientWidth + 1;
    return scrolls || left < -1 || right > innerWidth + 1;
}).map((node) => node.outerHTML.slice(0, 120))"""


def test_the_live_view_keeps_the_task_the_scroll_the_focus_and_the_filters(work, page, contest):
    write_run(work, "m", 2, 1, reply="Hmm.\n" * 500)
    page.set_viewport_size({"width": 1100, "height": 400})
    page.goto(serve(work, "runs", *DATASET)[0])
    page.click(".provenance > summary")
    page.select_option("[name=with]", "wrong")
    page.click("#grid [data-key=mirror] a")
    page.focus(".sought .reply summary")
    page.evaluate("document.querySelector('#attempts details[open] pre').scrollTop = 700")
    page.evaluate("window.focused = document.activeElement")
    before = page.evaluate(PLACE)
    assert before[2] > 0 and before[3] == 700

    for name in "abc":  # A leaderboard that comes first, a run that does, and news of this task.
        write_contest(work, name, [1])
    write_run(work, "better", 8, 1)
    write_run(work, "m", 2, 2, reply="Hmm.\n" * 500)
    expect(page.locator(".top nav a")).to_have_text(
        ["All benchmarks", "CONTEST: samples", "ARC: samples"]
    )
    expect(page.locator("#attempts header")).to_contain_text("cost $2.00")
    expect(page.locator("#task-runs a")).to_have_count(2)
    assert page.evaluate(PLACE) == before
    assert (page.input_value("[name=with]"), tasks(page)) == ("wrong", IDS[2:])
    page.keyboard.press("Escape")
    expect(page.locator("#grid [data-key=mirror] [data-key=m] a")).to_be_focused()

    shutil.rmtree("runs/better")
    expect(page.locator("#grid thead th")).to_have_count(2)
    expect(page.locator("#grid [data-key=mirror] a")).to_be_focused()


def test_the_place_is_kept_when_a_new_leaderboard_takes_the_title(work, page):
    write_run(work, "m", 0, 1, reply="Hmm.\n" * 500)
    write_manifest(work, "m", shutil.copytree(SAMPLES, work.path / "old/my/tasks"))
    page.set_viewport_size({"width": 1100, "height": 260})
    page.goto(serve(work, "runs")[0] + "#with=wrong")
    page.click(".provenance > summary")
    page.evaluate("document.querySelector('#grid-frame').scrollTop = 999")
    page.click(f"#grid [data-key={IDS[-1]}] a")
    page.focus(".sought .reply summary")
    page.evaluate("window.focused = document.activeElement")
    address, (_, *before) = page.url, page.evaluate(PLACE)
    assert all(before)

    write_manifest(work, "n", shutil.copytree(SAMPLES, work.path / "new/my/tasks"))
    work.write(f"runs/n/{IDS[0]}.json", Path(f"runs/m/{IDS[0]}.json").read_text())
    expect(page.locator("h1:visible")).to_have_text("ARC: my/tasks (2)")
    assert page.evaluate(PLACE)[1:] == before
    page.goto("about:blank")
    page.goto(address)
    expect(page.locator("#task-runs a")).to_have_text(["m"])
    assert page.locator(".alert").count() == 0


def test_the_live_view_starts_empty_and_says_when_a_fetch_fails(work, page):
    Path("runs").mkdir()
    page.goto(serve(work, "runs", *DATASET)[0])
    expect(page.locator("#problems")).to_contain_text("no run here yet")
    write_run(work, "m", 2)
    page.wait_for_selector("#grid a")
    page.route("**/task?*", lambda route: route.fulfill(status=500, body="The disk is gone."))
    page.click("#grid a")
    expect(page.locator("#task-trouble")).to_have_text("The disk is gone. Trying again.")
    page.route("**/*", lambda route: route.abort())
    expect(page.locator("#task .connection")).to_contain_text("does not answer")
    assert page.text_content("#pulse") == "Disconnected"
    assert page.locator("#task .alert:visible").count() == 1
    page.unroute_all()
    page.wait_for_selector("#attempts .picture")
    expect(page.locator(".alert")).to_have_count(0)
    assert page.text_content("#pulse") == "Live"


def test_the_live_view_says_what_a_plug_in_raised(work, page, contest, monkeypatch):
    monkeypatch.setattr(Contest, "describe", lambda *_: 1 / 0)
    write_contest(work, "c", [10])
    page.goto(serve(work, "runs")[0] + f"#task={IDS[0]}")
    expect(page.locator("#task-trouble")).to_contain_text("ZeroDivisionError")


def test_a_game_that_goes_on_stays_at_the_readers_frame(work, page, contest, monkeypatch):
    def describe(self, task, saved, result):
        return [Section("Play", [game(saved[-1])], Outcome.SOLVED)]

    monkeypatch.setattr(Contest, "describe", describe)
    write_contest(work, "c", [10])
    page.goto(serve(work, "runs")[0] + f"#task={IDS[0]}")
    page.press(".playback input", "End")
    write_contest(work, "c", [20])
    expect(page.locator(".story")).to_contain_text("Frame 10 of 20")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".story")).to_contain_text("Action 10")


@pytest.mark.parametrize(("width", "runs"), [(390, 5), (390, 20), (910, 3)])
def test_nothing_is_clipped_on_a_small_screen(work, page, contest, monkeypatch, width, runs):
    long = "a_config_with_a_very_long_name_" * 3
    exhibits = [game(3), Curve(long, [1e12, None, 5], 0), Passage(long, long, "code", (3, 5))]
    exhibits += [
        Listing(long, [f"column {n}" for n in range(k)], [[long, *range(k - 1)]]) for k in (4, 7)
    ]
    monkeypatch.setattr(Contest, "describe", lambda *_: [Section(long, exhibits, Outcome.WRONG)])
    totals = ["problem  absolute  relative  rank  performance", f"a{f'  {10**15}' * 4}  best"]
    totals += ["", "  strict  legacy", f"{long}  50.00%  50.00%", long]
    monkeypatch.setattr(Contest, "sum_up", lambda *_: Totals({}, totals))
    write_contest(work, "c", [1234567])
    for n in range(runs):
        write_run(work, f"m{n}", n % 8, n and 10 ** (n % 7 - 4), ids=IDS[n % 2 :], reply=long)
        write_manifest(work, f"m{n}", config=f"{long}{n}")
    address = publish(work)
    page.set_viewport_size({"width": width, "height": 800})
    for place in (
        "a=m0&b=m1&with=wrong",
        "task=mirror&run=m0&beside=m1",
        f"task={IDS[0]}&run=c",
        f"task={long}",
    ):
        page.goto(f"{address}#{place}")
        page.wait_for_selector("#attempts .section" if "run=" in place else "#grid a")
        page.evaluate("for (const node of document.querySelectorAll('details')) node.open = true")
        assert page.evaluate(CLIPPED) == []
    assert page.locator("#tasks span:visible", has_text=long).count() == runs
    assert page.locator(".totals [data-label=performance]").text_content() == str(10**15)


def test_every_control_is_reached_by_tab_and_shows_the_focus(work, page):
    write_manifest(work, "m", work.tasks(130))
    write_manifest(work, "n", work.path / "tasks")
    page.goto(publish(work) + "#with=not_run")
    controls = "a[href]:not(#grid a), button, select, input, summary"

    def tab_through(scope):
        wanted = page.locator(scope).locator(controls).filter(visible=True)
        for _ in range(wanted.count() + 8):
            page.keyboard.press("Tab")
            page.evaluate("""() => {
                const node = document.activeElement;
                node.dataset.outline = getComputedStyle(node).outlineStyle;
            }""")
        assert set(wanted.evaluate_all("all => all.map((node) => node.dataset.outline)")) == {
            "solid"
        }

    tab_through("body")
    page.focus("#step")
    for key in ("Tab", "End", "ArrowRight", "PageUp", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#puzzle .picture")
    assert "task=t114&run=n" in page.url
    tab_through("#task")
    page.press("#task-runs a", "Enter")
    page.keyboard.press("Escape")
    expect(page.locator("[data-key=t114] [data-key=n] a:focus-visible")).to_be_in_viewport()


def test_the_runs_name_stays_in_sight_while_stepping(work, page):
    write_run(work, "m", 0, reply="Hmm.\n" * 500)
    page.set_viewport_size({"width": 390, "height": 500})
    page.goto(publish(work) + "#with=wrong")
    page.click("#step")
    page.click("#next")
    expect(page.locator("#task-runs")).not_to_be_in_viewport()
    expect(page.locator("#task-run")).to_have_text("m")
    expect(page.locator("#task-run")).to_be_in_viewport()


def test_a_selection_may_be_dragged_past_the_dialogs_edge(work, page):
    write_run(work, "m", 0)
    page.goto(publish(work) + "#task=mirror")
    page.hover("#attempts h3")
    page.mouse.down()
    page.mouse.move(2, 300)
    page.mouse.up()
    assert page.is_visible("#task")
    page.mouse.click(2, 300)
    assert not page.is_visible("#task")


def test_the_grid_keeps_its_place_when_a_sixth_run_wraps_its_rows(work, page):
    top_row = """() => [...document.querySelectorAll("#grid tbody tr")].find((row) =>
        row.getBoundingClientRect().top >= row.closest(".scroll").getBoundingClientRect().top
    ).dataset.key"""
    data = work.tasks(130)
    for name in "abcde":
        write_manifest(work, name, data)
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(serve(work, "runs")[0])
    page.evaluate("document.querySelector('#grid-frame').scrollTop = 600")
    before = page.evaluate(top_row)
    write_manifest(work, "f", data)
    page.wait_for_selector("#tasks.wrapped")
    assert page.evaluate(top_row) == before != "t000"


def test_scores_by_group_fit_a_phone(work, page):
    rows = (f"{n},{n} and 1?,{n + 1},{'a_long_subject_' * 5}{n % 2}" for n in range(4))
    data = work.write("sums.csv", "\n".join(["id,question,answer,subject", *rows]))
    flags = ("--benchmark", "questions", "--data_dir", data, "--group-by", "subject")
    finish(work.fork("run", "--config", "fake", *flags, "--save_submission_dir", "runs/m"))
    assert work.proctor("report", "runs", "--html", "r.html").code == 0
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(Path("r.html").resolve().as_uri())
    expect(page.locator(".breakdown [data-label=score]")).to_have_count(2)
    assert page.evaluate(CLIPPED) == []


def test_the_theme_is_remembered(work, page):
    write_run(work, "m", 0)
    page.goto(publish(work))
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


@pytest.mark.parametrize("is_live", [False, True])
def test_several_benchmarks_open_on_their_card(work, page, contest, is_live):
    write_run(work, "m", 4, 1, ids=IDS[:6])
    write_contest(work, "c", [1200] * 8)
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(serve(work, "runs", *DATASET)[0] if is_live else publish(work))
    expect(page.locator("h1:visible")).to_have_text("All benchmarks")
    expect(page.locator("#card")).to_contain_text(
        "≥ 50.0% (21.5-92.9%), $6.00 unfinished: 6 of 8 done"
    )
    assert page.evaluate(CLIPPED) == []
    page.click("#card a:has-text('performance')")
    expect(page.locator("h1:visible")).to_have_text("CONTEST: samples")
    page.click(".top nav a")
    expect(page.locator("h1:visible")).to_have_text("All benchmarks")
    assert not page.is_visible("#tasks")
