import os

import pytest

from tests.support.browser import chromium, find_chromium
from tests.support.ui import started
from tests.web import sample


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """The UI of a project with traffic and runs. Tests of one file share it."""
    folder = tmp_path_factory.mktemp("project")
    sample.fill(folder)
    with started(folder) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.fixture(scope="module")
def browser():
    if not (program := find_chromium()):
        missing = "Browser tests were left out: install chromium, or name it in CHROMIUM."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)
    with chromium(program) as running:
        yield running


@pytest.fixture
def page(browser):
    """A browser tab that must end without an error on its console."""
    errors = []
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        tab = context.new_page()
        tab.set_default_timeout(60_000)
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.on("pageerror", lambda error: errors.append(str(error)))
        tab.on("dialog", lambda dialog: dialog.accept())
        yield tab
    assert errors == []
