import pytest
from playwright.sync_api import expect

from proctor.config import benchmarks
from tests.report.browser import CHROMIUM, chromium
from tests.report.runs import Contest


@pytest.fixture
def contest(monkeypatch):
    monkeypatch.setitem(benchmarks._registered, "contest", Contest)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """It fails the test if a script fails, or the page's own policy blocks something."""
    tab, complaints = browser.new_page(), []
    tab.set_default_timeout(20_000)
    expect.set_options(timeout=20_000)
    tab.on("pageerror", lambda error: complaints.append(error))
    tab.on("console", lambda said: "Security Policy" in said.text and complaints.append(said.text))
    yield tab
    tab.close()
    assert not complaints
