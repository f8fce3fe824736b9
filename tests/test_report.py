"""The report, on a made-up `predict` and on the runs of the last release."""

import json
import re
import shutil
from html import unescape
from io import BytesIO
from urllib.parse import unquote

import av
import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import Folder
from lab import CHROMIUM, QUIET, needs_chromium
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from sparsesurg.commands.cells import run_cells
from sparsesurg.errors import InputError
from sparsesurg.pipeline.budgets import COLUMNS
from sparsesurg.views.report import figures, preview, site
from sparsesurg.views.report.effort import efforts
from sparsesurg.views.report.notebooks import read_article

ODD, OTHER = "=<b>$x$", "b #2"  # a phase's name, and a video's


def report(root, **settings):
    run_cells(
        "report", {"study": str(root / "study"), "out": str(root / "runs/report"), **settings}
    )
    return root / "runs/report"


def assert_linked(out):
    for page in out.rglob("*.html"):
        for address in re.findall(r'<\w+ [^>]*?(?:href|src)="([^"#]+)', page.read_text()):
            assert (page.parent / unquote(unescape(address))).is_file(), (page, address)


def grey_levels(path):
    with av.open(str(path)) as container:
        return [round(frame.to_ndarray(format="rgb24").mean()) for frame in container.decode()]


def made_up(root):
    """Two videos of 10 s. `a` is annotated, and is outside the body from 8 s to 9 s."""
    study, run = Folder(root / "study"), Folder(root / "runs/new")
    shutil.copy(study.root / "videos/a.mp4", study.root / f"videos/{OTHER}.mp4")
    study.write("videos.csv", f"video,surgeon\na,Ng\n{OTHER},Roy")
    study.write("study.yaml", "tools: [Hook]\ndetect_out_of_body: false")
    study.write("phases/a.csv", f"start,end,phase\n0,4,Open\n4,10,{ODD}")
    study.write("out_of_body/a.csv", "start,end\n8,9")
    mask = np.zeros((48, 64), np.uint8)
    mask[:20, :20] = 1
    study.write("masks/a/7.png", mask)
    run.write("predictions/mask/ours/a/7.png", mask)
    record = {"notebook": "predict", "status": "finished", "note": "", "data": "", "seconds": 1}
    run.write("run.json", json.dumps(record))
    for name, change in (("a", 3), (OTHER, 6)):
        labels = ["Open"] * change + [f"'{ODD}"] * (10 - change)
        rows = [f"{5 * t},{t},{label},{0.5 if t == 6 else 0.9}" for t, label in enumerate(labels)]
        table = "\n".join(["frame,time,label,confidence", *rows])
        run.write(f"predictions/phase/ours/{name}.csv", table)
    run.write("durations.csv", f"video,phase,seconds,low,high\n{OTHER},Open,6,5,8")
    run.write(
        "review.csv", f"video,unfamiliar,confidence,reason\na,False,1,\n{OTHER},True,1,unlike"
    )
    tips = [f"{5 * t},{t},1,Hook,{30 + 3 * t},{4 * t}" for t in (0, 1, 2, 6, 7)]
    run.write("tracks/a.csv", "\n".join(["frame,time,track,tool,x,y", *tips]))
    return study


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    made_up(root)
    return report(root, group_by="surgeon")


@pytest.fixture
def only_svg(monkeypatch):
    for module in (figures, site):
        monkeypatch.setattr(module, "FORMATS", ("svg",))


def test_a_persons_timeline_replaces_the_models_and_each_group_has_its_median(out):
    table = pd.read_csv(out / "durations.csv").set_index(["video", "phase"])
    assert table.loc["a", "Open"][["seconds", "model_seconds", "source"]].tolist() == [
        4,
        3,
        "annotated",
    ]
    assert table.loc[OTHER, "Open"][["seconds", "low", "high"]].tolist() == [6, 5, 8]
    cases, medians, _ = openpyxl.load_workbook(out / "durations.xlsx")
    header, _, other = cases.values
    assert dict(zip(header, other, strict=True))[ODD] == pytest.approx(4 / 60)
    assert {cell.data_type for cell in cases[1]} == {"s"}
    opens = {(group, what): 60 * value for group, what, value, *_ in list(medians.values)[1:]}
    assert opens["all cases", "median"] == pytest.approx(5)
    assert opens["all cases", "upper quartile"] == pytest.approx(5.5)
    assert opens["surgeon=Roy", "median"] == pytest.approx(6)


def test_a_tool_moves_only_while_it_is_seen(out):
    (hook,) = pd.read_csv(out / "tools.csv").itertuples()
    assert (hook.seconds_in_view, hook.appearances) == (5, 2)
    assert (hook.path_length, hook.mean_speed) == pytest.approx((15 / 64, 5 / 64), abs=1e-4)


def test_names_stay_text_and_every_link_holds(out):
    assert_linked(out)
    for path in (out / "index.html", out / "cases/a.html", out / "figures/phase_timelines.svg"):
        assert ODD not in path.read_text()
        assert ODD in unescape(path.read_text())
    assert re.search(r'(?s)id="review".*b%20%232.html.*unlike', (out / "index.html").read_text())


def test_a_cached_video_is_used_only_while_it_is_whole_and_shows_the_same(
    tmp_path, only_svg, monkeypatch
):
    study, encoded, encode = made_up(tmp_path), [], preview._encode
    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(preview, "_encode", lambda *given: encoded.append(encode(*given)))
    report(tmp_path)
    study.write("out_of_body/a.csv", "start,end\n0,0.5")
    levels = grey_levels(report(tmp_path) / "cases/a.mp4")
    assert (len(encoded), levels[0], levels[-3] > 100) == (3, 0, True)
    for cached in (tmp_path / "cache/previews").glob("*/*.mp4"):
        cached.write_bytes(cached.read_bytes()[:-50])
    assert grey_levels(report(tmp_path) / "cases/a.mp4") == levels
    assert len(encoded) == 5


@needs_chromium
def test_the_player_shows_the_very_frame_and_goes_to_errors_and_doubts(out):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        problems = []
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url.startswith("file:") or problems.append(r.url))

        def shows(frame):
            """The colours of the picture's upper left corner, and of its lower left."""
            expect(page.locator("#frame")).to_have_text(str(frame), timeout=10_000)
            while page.evaluate("video.seeking || video.readyState < 2"):
                page.wait_for_timeout(20)
            pixels = np.array(Image.open(BytesIO(page.locator(".screen").screenshot())), int)
            return pixels[30, 30, :3], pixels[-30, 30, :3]

        page.goto((out / "index.html").as_uri())
        page.locator(".cases .ribbon a").nth(1).click()  # the model's second phase, from 3 s
        assert shows(15)[1] == pytest.approx([40 + 4 * 15] * 3, abs=4)
        for frame, reason in ((30, "Doubt"), (15, "Error")):
            page.keyboard.press("n")
            assert shows(frame)[1] == pytest.approx([40 + 4 * frame] * 3, abs=4)
            assert page.inner_text("#status").startswith(reason)
        page.keyboard.press("k")
        assert np.ptp(shows(7)[0]) > 50  # the mask's colour
        page.keyboard.press("m")
        assert shows(7)[0] == pytest.approx([40 + 4 * 7] * 3, abs=4)
        strip = page.locator(".confidence").first
        strip.click(position={"x": 0.85 * strip.bounding_box()["width"], "y": 10})
        expect(page.locator("#withheld")).to_be_visible()
        page.keyboard.press(" ")
        expect(page.locator("#frame")).to_have_text("45")
        assert problems == []
    assert grey_levels(out / "cases/a.mp4")[-2] == 0


def test_the_last_releases_runs_make_a_report_with_no_interval_of_few_patients(released, only_svg):
    scores = released / "runs/timestamps/scores.csv"
    assert pd.read_csv(scores).low.notna().any()
    out = report(released)
    assert_linked(out)
    assert len([*out.glob("cases/*.mp4")]) == len([*out.glob("pages/*.html")]) == 4
    assert "95%" not in "".join(path.read_text() for path in out.glob("figures/*.svg"))
    assert "only that the pipeline works" in (out / "index.html").read_text()
    data = json.loads(
        re.search(r'id="case">(.*)</script>', (out / "cases/op04.html").read_text())[1]
    )
    assert data["withheld"]
    hidden = {str(n) for start, end in data["withheld"] for n in range(start, end)}
    assert hidden.isdisjoint([*data["annotated"], *data["layers"][0]["shapes"]])


def test_features_have_timelines_without_pictures_beside_a_skipped_run(tmp_path, only_svg):
    study = made_up(tmp_path)
    for folder in ("videos", "masks"):
        shutil.rmtree(study.root / folder)
    (study.root / "videos").mkdir()
    np.save(study.root / "videos/a.npy", np.ones((50, 3), np.float32))
    study.write("videos.csv", "video,fps\na,5")
    record = {"notebook": "surgmint", "status": "skipped", "note": "Add masks."}
    Folder(tmp_path / "runs/x").write(
        "run.json", json.dumps(record | {"data": "the study 'study'"})
    )
    out = report(tmp_path, annotations=False)
    assert_linked(out)
    assert "No pictures" in (out / "cases/a.html").read_text()
    assert "<b>surgmint is skipped.</b> Add masks." in (out / "index.html").read_text()
    assert pd.read_csv(out / "durations.csv").seconds.tolist() == [3, 7]
    study.write("videos.csv", "video,fps\na,2")
    with pytest.raises(InputError, match="doesn't fit the frames and times"):
        report(tmp_path)


def test_effort_is_compared_on_one_set_of_patients():
    points = [("1 click", 7, 0.82, "a; b"), ("dense", 900, 0.85, "a; b"), ("none", 0, 0.9, "c")]
    rows = [
        ("phase", name, n, "ours", "accuracy", v, np.nan, np.nan, who) for name, n, v, who in points
    ]
    (chart,) = efforts(pd.DataFrame(rows, columns=COLUMNS), "x")
    assert chart.finding.startswith(
        "Ours reaches 0.82 with 1 click (7 clicks an operation). Its best is 0.85"
    )
    assert "other patients: none. With 2 patients" in chart.caveat


def test_a_notebook_gets_contents_and_folded_code_as_far_as_it_ran(tmp_path):
    def code(source, count=1):
        return {"cell_type": "code", "source": source, "execution_count": count, "outputs": []}

    prose = {"cell_type": "markdown", "source": "# Title\n## The `loss`\n$x^2$ <script>"}
    cells = [prose, code("def loss(): ..."), code("loss()"), code("never()", None), prose]
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
    article = read_article(tmp_path / "n.ipynb")
    assert [words for *_, words in article.contents] == ["Title", "The loss"]
    assert re.findall(r"<summary>(.*?)<|<(math|script)|(never)", article.html) == [
        ("", "math", ""),
        ("Code: loss", "", ""),
    ]
