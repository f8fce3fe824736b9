"""The editors as a person uses them, on their own page. Video `a` has 50 frames, and lasts 10 s."""

import re
from contextlib import ExitStack
from threading import Event

import numpy as np
import pytest
import requests
from conftest import write_video
from lab import Tab, ask_for_round, chromium, expect, needs_chromium, serving
from PIL import Image

from sparsesurg.annotation.masks import MaskEditor
from sparsesurg.annotation.models import Models
from sparsesurg.annotation.outlining import PreparedFrames
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.annotation.timings import read_timings
from sparsesurg.study import labels

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture
def study(folder):
    folder.write("study.yaml", "phases: [Open, <b>Close</b>]\ntools: [Grasper, Hook]")
    folder.write("../run/timelines/phases/a.csv", "start,end,phase\n0,5,Open\n5,10,<b>Close</b>")
    return folder.write("../run/suggestions.csv", "video,frame,time,advice\na,35,7,click")


@pytest.fixture
def visit(browser, study):
    """Opens a tab. All of a test's tabs share one server."""
    with ExitStack() as stack:

        def open_tab(editor="timelines"):
            if not hasattr(open_tab, "address"):
                opened, home = study.open()[0], study.root.parent
                open_tab.editor = TimelineEditor(opened, home / "state", 1, home / "run")
                masks = MaskEditor(opened, home / "state", 1, models=Models(sam=""))
                pages = serving(timelines=open_tab.editor, masks=masks)
                open_tab.address = stack.enter_context(pages)
            page = browser.new_page()
            stack.callback(page.close)
            page.goto(f"{open_tab.address}#{editor}")
            return Tab(page)

        yield open_tab


def shows_frame(tab, frame):
    """The readout names it, and the picture has its grey."""
    expect(tab.readout).to_contain_text(re.compile(rf"frame {frame}\b"))
    tab.settle()
    middle = "c => c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data[0]"
    return abs(tab.picture.evaluate(middle) - (40 + 4 * frame)) <= 2


def test_it_steps_by_seconds_and_frames_and_plays_to_the_end(visit):
    tab = visit()
    tab.press("ArrowRight", "ArrowRight", ".", ".", ",")
    assert shows_frame(tab, 11)
    tab.press("ArrowLeft")
    assert shows_frame(tab, 10)
    tab.press(">", ">", ">", ">", " ")
    expect(tab.part("speed")).to_have_value("16×")
    expect(tab.readout).to_contain_text("frame 49")
    expect(tab.part("Play")).to_be_visible()
    assert shows_frame(tab, 49)


def test_clicks_are_saved_and_each_tab_undoes_its_own(visit, study):
    first, second = visit(), visit()
    first.drag("clicks", (0.55, 0.5), (0.11, 0.5))
    first.press("1", "n", "2", "ArrowRight", "1", "z")
    second.press("End", "2")
    first.press("z")
    assert labels.read_clicks(*study.open()) == [(1, 0), (9, 1)]
    assert shows_frame(first, 35)
    first.press("Shift+Z", "Home", "ArrowDown", "Delete")
    assert labels.read_clicks(*study.open()) == [(7, 1), (9, 1)]
    expect(second.part("a")).to_contain_text("2 clicks")
    assert first.page.locator("b", has_text=re.compile("^(Close|study)$")).count() == 0


def test_a_dragged_prediction_becomes_a_label_only_when_approved(visit, study):
    tab = visit()
    tab.drag("timeline (predicted)", (0.503, 0.5))
    assert not (study.root.parent / "state/drafts").exists()
    tab.drag("timeline (predicted)", (0.503, 0.5), (0.303, 0.5))
    tab.press(".", "b")
    assert not (study.root / "phases").exists()
    tab.click("Save timeline")
    expect(tab.status).to_have_text("Saved in phases/.")
    opened, video = study.open()
    assert labels.timeline(opened, video, "phase", video.frames).tolist() == [0] * 16 + [1] * 34


def test_coming_back_shows_a_change_from_elsewhere_before_a_click_can_act_on_it(visit, study):
    tab = visit()
    tab.page.evaluate("performance.now = () => 0")  # however slow the machine, no time passes
    tab.root.blur()
    study.write("../state/drafts/a.csv", "frame,phase\n0,Open")
    tab.click("Save timeline")
    expect(tab.status).to_contain_text("changed elsewhere")
    expect(tab.part("timeline (draft)")).to_be_visible()
    assert not (study.root / "phases").exists()


def test_tools_are_named_marked_carried_and_dragged(visit, study):
    tab = visit()
    tab.part("new tool").fill("Clip")
    tab.part("new tool").press("Enter")
    tab.press("ArrowRight", "q", *["ArrowRight"] * 6, "c", *["ArrowLeft"] * 4, "w")
    tab.press("ArrowRight", "ArrowRight", "c")
    tab.drag("Clip", (0.71, 0.5), (0.89, 0.5))
    opened, video = study.open()
    assert labels.presence(opened, video, video.sample(1)).T.tolist() == [
        [-1, 1, 1, 1, 1, 1, 1, 1, 0, -1],
        [-1, 0, 0, 1, 1, 1, 0, 0, 0, -1],
        [-1, 0, 0, 0, 0, 0, 0, 1, 1, -1],
    ]


def test_on_a_long_video_a_pin_is_hit_and_the_timeline_zooms(visit, study):
    write_video(study.root / "videos/b.mp4", np.arange(3480), np.zeros((16, 16, 3), np.uint8))
    study.write("timestamps/b.csv", "frame,phase\n1745,Open\n100,Open")
    tab = visit()
    tab.click("b")
    tab.drag("clicks", (0.5, 0.5))
    tab.press("Delete", *"+" * 8)
    assert "1745" not in (study.root / "timestamps/b.csv").read_text()
    tab.drag("clicks", (0.99, 0.5))
    expect(tab.readout).to_contain_text("frame 1755")
    tab.click("a")
    tab.press("z")
    expect(tab.part("b")).to_have_attribute("aria-selected", "true")
    expect(tab.readout).to_contain_text("frame 1745")


def test_a_broken_video_is_named_and_the_next_one_opens(visit, study):
    whole = (study.root / "videos/a.mp4").read_bytes()
    study.write("videos/0.mp4", whole[: len(whole) // 2])
    tab = visit()
    expect(tab.root.locator(".message")).to_contain_text("0.mp4")
    tab.press("ArrowRight", "1", " ", "PageDown", "ArrowRight")
    assert shows_frame(tab, 5)


def test_saved_waits_for_the_disk_and_a_lost_server_is_told(visit, study):
    tab, disk = visit(), Event()
    visit.editor.in_lane("", disk.wait)
    tab.page.keyboard.press("1")
    expect(tab.root).to_have_attribute("aria-busy", "true")
    assert "Saved" not in tab.status.inner_text()
    disk.set()
    expect(tab.status).to_have_text("Saved in timestamps/.")
    tab.page.route_web_socket(re.compile("masks"), lambda socket: socket.close())
    tab.page.goto("about:blank")
    tab.page.goto(f"{visit.address}#masks")
    expect(tab.root.get_by_role("alert")).to_contain_text("nothing more can be saved")


@pytest.mark.parametrize("editor", [TimelineEditor, MaskEditor])
def test_a_widgets_bundle_is_one_valid_module(browser, editor):
    load = """async (source) => {
      const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
      return typeof (await import(url)).default.render;
    }"""
    with browser.new_page() as page:
        assert page.evaluate(load, str(editor._esm)) == "function"


def test_the_page_needs_its_token(visit):
    visit()
    session = requests.Session()
    session.trust_env = False
    assert session.get(visit.address).ok
    for path in ("", "wrong/", "wrong/timelines.socket", "timelines.socket"):
        assert session.get(f"{visit.address.rsplit('/', 2)[0]}/{path}").status_code == 404


def test_a_mask_is_painted_erased_carried_and_timed(visit, study):
    def stored(frame):
        return np.array(Image.open(study.root / f"masks/a/{frame}.png"))

    predicted = np.pad(np.ones((12, 64), np.uint8), ((0, 36), (0, 0)))
    ask_for_round(study.open()[0], study.root.parent / "state", [0, 5, 10], [predicted] * 3)
    tab = visit("masks")
    tab.page.set_viewport_size({"width": 500, "height": 900})  # the picture keeps its shape
    tab.press("ArrowRight", "ArrowLeft", "2")
    assert not (study.root / "masks").exists()
    tab.draw((0.1, 0.51), (0.5, 0.51))
    assert (stored(0)[24, 8:30] == 2).all()
    tab.press("e")
    tab.draw((0.51, 0.01), (0.51, 0.3))
    assert stored(0)[5, [20, 32]].tolist() == [1, 0]
    tab.press("z", "p")
    for corner in ((0.7, 0.6), (0.8, 0.6), (0.8, 0.9), (0.7, 0.9), (0.7, 0.6)):
        tab.draw(corner)
    tab.draw((0.8, 0.75), (0.98, 0.75))  # an edge gets a corner
    assert stored(0)[[5, 36], [32, 58]].tolist() == [1, 2]
    tab.press("c")
    expect(tab.status).to_contain_text("Proposed")
    tab.press("ArrowRight", "Enter", "x")
    assert np.array_equal(stored(5), stored(0))  # the picture doesn't move
    assert not stored(10).any()
    for corner in ((0.1, 0.1), (0.9, 0.1), (0.5, 0.9)):
        tab.draw(corner)
    tab.click("Accept")
    assert stored(10)[24, 32] == 2
    log = read_timings(study.root.parent / "state/timings.csv")
    assert log.iloc[0, :3].tolist() == [1, "a_000000", "correcting"]
    assert log.seconds[0] > 0


def test_clicks_and_a_box_reach_sam_and_its_region_can_be_reshaped(visit, study, monkeypatch):
    prompts, region = [], np.pad(np.ones((24, 32), bool), ((12, 12), (16, 16)))
    monkeypatch.setattr(PreparedFrames, "prepare", lambda *_, **__: None)
    monkeypatch.setattr(PreparedFrames, "outline", lambda *sent: prompts.append(sent[3]) or region)
    tab = visit("masks")
    tab.press("o")
    tab.draw((0.5, 0.5))
    tab.draw((0.8, 0.8), (0.2, 0.3))
    tab.draw((0.1, 0.9), button="right")
    expected = [[0.2, 0.3, 2], [0.8, 0.8, 3], [0.5, 0.5, 1], [0.1, 0.9, 0]]
    assert np.allclose(prompts[-1], expected, atol=0.01)
    tab.press("r")
    tab.draw((0.5, 0.5))
    tab.draw((16.5 / 64, 12.5 / 48), (0.02, 0.02))
    assert Image.open(study.root / "masks/a/0.png").getpixel((10, 8)) == 1
    tab.press("z")
    assert np.array_equal(Image.open(study.root / "masks/a/0.png"), region)
