"""The editors as widgets in a real JupyterLab, and as the command's own page."""

import re
import signal
import sys
from pathlib import Path

import pytest
from lab import Tab, chromium, expect, jupyterlab, needs_chromium, started

from sparsesurg.study import labels

pytestmark = needs_chromium


@pytest.fixture
def browser():
    with chromium() as context:
        yield context


def test_two_tabs_and_a_restarted_kernel(browser, folder):
    home = folder.root.parent
    with jupyterlab(browser, home, study=folder.root.name, phases="A, B", tools="Hook") as lab:
        page = lab.open()
        first, masks = lab.run_all(page)
        first.press("ArrowRight", "1")
        page.evaluate("jupyterapp.commands.execute('docmanager:save')")
        second = Tab(lab.open("second"), 0)
        second.press("End", "2")
        first.press("z", " ")
        assert labels.read_clicks(*folder.open()) == [(9, 1)]
        expect(first.readout).to_contain_text("frame 49")
        second.page.close()
        masks.draw((0.2, 0.2), (0.6, 0.6))
        expect(masks.status).to_have_text("Saved in masks/.")
        drawn = (folder.root / "masks/a/0.png").read_bytes()

        lab.restart(page)
        expect(masks.root.get_by_role("alert")).to_contain_text("nothing more can be saved")
        masks.draw((0.2, 0.8), (0.6, 0.8))
        expect(masks.status).to_contain_text("Not done")
        assert (folder.root / "masks/a/0.png").read_bytes() == drawn
        first, masks = lab.run_all(page)
        expect(first.part("a")).to_contain_text("1 click")
        expect(masks.readout).to_contain_text("frame 0 · reviewed")


def test_the_command_serves_the_editors_until_it_is_interrupted(browser, folder):
    log, program = folder.root.parent / "log", Path(sys.executable).with_name("sparsesurg")
    command = [program, "annotate", folder.root.name, "--no-browser", "--set", "phases=A, B"]
    with started(command, "Ctrl+C", log) as server:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := re.search(r"http://127\.0\.0\.1:\S+", log.read_text())[0])
        tab = Tab(page)
        tab.press("2")
        assert labels.read_clicks(*folder.open()) == [(0, 1)]
        assert all(url.startswith(address) for url in requests)
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
        expect(tab.root.get_by_role("alert")).to_contain_text("Start sparsesurg annotate again")
