"""The tests in Chromium share one server, and each file of them shares a tab."""

import shutil

import pytest

from tests.app.harness import Served, Tab
from tests.report.browser import QUIET


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("served") / "Case [2026]")  # brackets are no pattern
    yield served
    served.kill()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def shared_tab(browser, served):
    tab = Tab(browser, served)
    yield tab
    tab.close()


@pytest.fixture
def tab(shared_tab):
    yield shared_tab
    faults, shared_tab.faults[:] = list(shared_tab.faults), []
    assert not faults


@pytest.fixture
def other_tab(browser, served):
    tab = Tab(browser, served)
    yield tab
    tab.close()
