"""The manual's example with images, from a table to the page."""

from playwright.sync_api import expect

from tests.fake.pictures import picture
from tests.support import ROOT


def test_a_prompts_image_is_drawn_where_there_is_room(work, page, monkeypatch):
    work.write("looks.py", (ROOT / "docs/examples/pictures.py").read_text("utf-8"))
    work.write("quiz/rows.csv", "id,question,answer,image\nteal,Which colour?,teal,a.jpg\n")
    work.write("quiz/a.jpg", picture("JPEG", (40, 30)))
    # The browser holds this thread's event loop.
    ran = work.spawn(
        "run", "--config", "fake", "--benchmark", "looks.py", "--data_dir", "quiz/rows.csv"
    )
    printed = ran.communicate()
    assert ran.returncode == 0, printed
    assert "[JPEG, " in work.proctor("show", work.out, "--task_id", "teal").out

    def open_task(name):
        assert work.proctor("report", work.out, "--html", name).code == 0
        page.goto((work.path / name).as_uri() + "#task=teal")

    open_task("whole.html")
    expect(page.locator("img.sent")).to_have_js_property("naturalWidth", 40)
    expect(page.locator("img.sent")).to_be_visible()
    monkeypatch.setattr("proctor.report.page.build.TEXT_ROOM", 500)
    open_task("small.html")
    expect(page.get_by_text("is left out to keep the page small")).to_be_visible()
