"""Instruments with identities, and their motion."""

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from plotly.colors import hex_to_rgb
from pycocotools.coco import COCO

from sparsesurg.inference.result import Result
from sparsesurg.kernels.instances import find_instruments, view_depth
from sparsesurg.pipeline.tracks import track
from sparsesurg.study.instances import read_instances
from sparsesurg.study.runlength import from_coco
from sparsesurg.study.video import Video
from sparsesurg.views.film import write_film
from sparsesurg.views.scene import track_labels
from sparsesurg.views.theme import colour

SIZE, TOOLS = (300, 400), {1: "Grasper", 2: "Hook", 3: "Shaft"}


def rods(*lines, size=SIZE):
    """Each is a class id, two ends and a thickness."""
    ids = np.zeros(size, np.uint8)
    for tool, start, end, thickness in lines:
        cv2.line(ids, start, end, tool, thickness)
    return ids


def left(tip, tool=1):
    return tool, (0, 200), tip, 20


def right(tip, tool=1):
    return tool, (400, 100), tip, 20


@pytest.fixture
def video(folder):
    """Ten seconds at ten frames a second."""
    picture = folder.write("videos/b/0.png", np.full((*SIZE, 3), 99, np.uint8)).root / "videos/b"
    for frame in range(1, 100):
        (picture / f"{frame}.png").symlink_to(picture / "0.png")
    return Video("b", picture, "b", fps=10)


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        ([left((150, 150)), right((250, 150))], 2),
        ([left((190, 150)), right((209, 150))], 2),  # tip to tip
        ([left((250, 100)), right((150, 150), tool=2)], 2),  # one over the other
        ([left((200, 150)), (2, (0, 220), (200, 170), 20)], 2),  # side by side
        ([(3, (0, 200), (150, 200), 30), (1, (150, 200), (220, 200), 20)], 1),  # shaft and jaws
        ([(3, (0, 99), (99, 40), 30), (1, (99, 40), (160, 4), 20)], 1),  # whose tip nears the edge
        ([left((100, 200)), (1, (150, 200), (200, 200), 20)], 1),  # partly behind tissue
        ([left((100, 230)), (1, (0, 165), (100, 140), 20)], 1),  # jaws, with the hinge out of view
        ([(1, (0, 100), (100, 0), 20)], 1),  # across a corner
        ([(1, (200, 150), (201, 150), 2)], 0),
        ([(1, (0, 0), (400, 300), 999)], 1),
    ],
)
def test_instruments_are_counted_by_where_they_enter(lines, count):
    assert len(find_instruments(rods(*lines), view_depth(np.ones(SIZE)))) == count


def test_an_instrument_enters_at_the_edge_of_the_endoscopes_disc():
    disc = cv2.circle(np.zeros(SIZE, np.uint8), (200, 150), 140, 1, -1)
    disc[2:8, 2:40] = 1  # lettering
    (found,) = find_instruments(rods((1, (0, 150), (300, 150), 9)) * disc, view_depth(disc))
    assert [*found.entry, *found.tip] == pytest.approx([63, 150, 302, 150], abs=4)


def test_two_of_one_class_keep_their_identities_as_they_meet_overlap_and_part(video):
    reaches = [*range(120, 230, 5), *range(230, 120, -5)]
    masks = [rods(left((x, 150)), right((400 - x, 140))) for x in reaches]
    table = track(video, enumerate(masks), TOOLS).table
    assert list(table) == ["frame", "time", "track", "tool", "x", "y"]
    tips = table.pivot(index="frame", columns="track", values="x")
    assert tips.shape == (len(masks), 2)
    from_left = tips[tips.iloc[0].idxmin()]
    apart = np.array(reaches) < 190
    assert from_left[apart].tolist() == pytest.approx(np.array(reaches)[apart] + 8, abs=4)
    assert tips.notna().all(axis=None)


@pytest.mark.parametrize(
    ("absent", "returning", "tracks"),
    [(20, left((150, 170)), 1), (40, left((150, 170)), 2), (5, right((250, 150)), 2)],
)
def test_an_identity_outlasts_only_a_brief_absence(video, absent, returning, tracks):
    masks = [rods(left((150, 150)))] * 10 + [rods()] * absent + [rods(returning)] * 10
    assert track(video, enumerate(masks), TOOLS).table.track.max() == tracks


def test_a_flicker_of_a_class_or_of_a_blob_is_no_instrument(video):
    masks = [rods(left((150, 150)))] * 20
    masks[5], masks[9] = rods(left((150, 150), tool=2)), rods(left((150, 150)), right((300, 99)))
    table = track(video, enumerate(masks), TOOLS).table
    assert (len(table), set(table.track), set(table.tool)) == (20, {1}, {"Grasper"})


def test_motion_by_hand(video):
    """The tip advances at 40 pixels a second for 4 s, and rests for 3 s."""
    tips = [(100 + 4 * min(n, 40), 200) for n in range(70)]
    masks = [rods(left(tip)) for tip in tips] + [rods()] * 30
    phases = pd.DataFrame({"start": [0, 4], "end": [4, 6], "label": ["Reach", "Hold"]})
    motion = track(video, enumerate(masks), TOOLS).motion(phases).set_index("phase")
    assert motion.side.to_dict() == {"(all)": "left", "Reach": "left", "Hold": "left"}
    assert motion.seconds.tolist() == [7, 4, 2]
    assert motion.path.tolist() == pytest.approx([160, 160, 0], abs=3)
    assert motion.speed.tolist() == pytest.approx([160 / 6.9, 40, 0], abs=1)
    assert motion.idle_seconds.tolist() == pytest.approx([2.9, 0, 2], abs=0.11)


@pytest.mark.parametrize("frames", [0, 1, 3])
def test_a_video_without_instruments_has_empty_tables(video, frames):
    tracks = track(video, enumerate([rods()] * frames), TOOLS)
    assert (tracks.table.shape, tracks.motion().shape) == ((0, 6), (0, 9))


def test_a_result_writes_tracks_and_each_instruments_mask(video, tmp_path):
    ids = rods((3, (0, 200), (150, 200), 30), (1, (165, 200), (220, 200), 20), right((280, 99), 2))
    ids[:50, :50] = 4
    frames, classes = video.frames[:4], TOOLS | {4: "Liver"}
    masks = lambda: ((n, ids) for n in frames.tolist())  # noqa: E731
    result = Result(video, frames, mask_classes=classes, mask_source=masks, tool_ids=[1, 2, 3])
    result.save(tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "tracks/b.csv"), result.tracks)
    assert pd.read_csv(tmp_path / "motion/b.csv").tool.tolist() == ["Grasper", "Hook"]
    assert result.motion.side.tolist() == ["left", "right"]
    coco = COCO(tmp_path / "tracks/b.json")
    first, second = coco.imgToAnns[4]
    assert (first["track_id"], second["attributes"]["track_id"]) == (1, 2)
    assert np.array_equal(from_coco(first["segmentation"], 0, 0), np.isin(ids, (1, 3)))
    assert first["attributes"]["centre"] == pytest.approx([192, 200], abs=2)


def test_two_graspers_in_a_key_frame_are_two_instances(folder):
    ids = rods((1, (0, 30), (20, 24), 5), (1, (64, 10), (44, 24), 5), size=(48, 64))
    study, video = folder.write("masks/a/9.png", ids).write("study.yaml", "tools: [Grasper]").open()
    widths = [region.box[2] - region.box[0] for region in read_instances(study, video)[9]]
    assert widths == pytest.approx([0.37, 0.37], abs=0.03)


def test_a_films_boxes_follow_the_masks_and_take_the_action_on_them(video):
    tracks = track(video, enumerate([rods(left((x, 200))) for x in (100, 110)] + [rods()]), TOOLS)
    labels = track_labels(tracks, {0: [((80, 190, 110, 210), 0, "cut"), ((0, 0, 9, 9), 0, "no")]})
    assert labels == {
        0: [([0, 190, 111, 211], 0, "#1 Grasper: cut")],
        1: [([0, 190, 121, 211], 0, "#1 Grasper: cut")],
        2: [],
    }


@pytest.mark.parametrize(("asked", "size"), [(0, (48, 64)), (241, (240, 322))])
def test_a_film_has_the_chosen_height_and_a_legend(folder, tmp_path, asked, size):
    study, video = folder.open()
    write_film(tmp_path / "f.mp4", study, video, lambda _, p: (p, [], []), asked, ["A", "B"])
    with av.open(str(tmp_path / "f.mp4")) as container:
        picture = next(container.decode()).to_ndarray(format="rgb24").astype(int)
    assert picture.shape[:2] == size
    for index in range(2):
        assert abs(picture - hex_to_rgb(colour(index))).max(-1).min() < 25
