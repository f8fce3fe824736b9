"""What the gate withholds and blanks, and that there is no way around it."""

import ast
import json

import av
import cv2
import numpy as np
import pytest
import torch
from imports import LIB, ROOT
from PIL import Image

from sparsesurg.annotation.rounds import open_round
from sparsesurg.features import appearance, out_of_body
from sparsesurg.features.out_of_body import notice
from sparsesurg.pipeline.outputs import summary
from sparsesurg.study.blanking import blank, visible_pixels
from sparsesurg.study.folder import open_study
from sparsesurg.study.video import Video
from sparsesurg.views import gate
from sparsesurg.views.film import write_film
from sparsesurg.views.pictures import examples

TISSUE, DRAPE, SKIN, GAUZE, THEATRE = COLOURS = (
    *((150, 60, 50), (40, 90, 160), (230, 170, 140), (230, 220, 60), (160, 200, 230)),
)


class ColourClip:
    """To it, skin and the theatre look like the outside, and gauze and the theatre are novel."""

    side, pictures = 16, 0

    def embed(self, pictures):
        self.pictures += len(pictures)
        nearest = np.abs(pictures[:, 8, 8, None] - np.array(COLOURS)).sum(-1).argmin(1)
        vectors = [[1, 0, 0], [1, 0, 0], [0.9, 0.436, 0], [0.6, 0, 0.8], [0, 1, 0]]
        return torch.tensor(vectors)[nearest]

    def outward(self):
        return torch.tensor([-4.0, 10, 0])


@pytest.fixture
def detector(no_detector, monkeypatch, tmp_path):
    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(out_of_body, "_screens", no_detector)


@pytest.fixture
def clip(detector, monkeypatch):
    clip = ColourClip()
    monkeypatch.setattr(appearance, "load_encoder", lambda *_: clip)
    return clip


@pytest.fixture
def recording(tmp_path):
    """A video of tissue at 2 frames a second, but for the given frames' colours."""

    def make(colours, length=120, settings=""):
        (tmp_path / "study/videos").mkdir(parents=True, exist_ok=True)
        (tmp_path / "study/study.yaml").write_text(settings)
        with av.open(str(tmp_path / "study/videos/a.mp4"), "w") as container:
            stream = container.add_stream("libx264", 2, width=32, height=32)
            for frame in range(length):
                picture = np.full((32, 32, 3), colours.get(frame, TISSUE), np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())
        study = open_study(tmp_path / "study")
        return study, study.videos[0]

    return make


def withheld(study, video):
    return np.setdiff1d(video.frames, gate.allowed(study, video, video.frames)).tolist()


@pytest.mark.parametrize(("colour", "margin"), [(DRAPE, 4), (SKIN, 4), (GAUZE, 4), (THEATRE, 12)])
def test_each_cue_withholds_a_frame_and_those_around_it(clip, recording, colour, margin):
    study, video = recording({60: colour})
    assert withheld(study, video) == list(range(60 - margin, 61 + margin))
    assert notice(study) == ""


def test_a_long_stretch_is_not_taken_for_typical_nor_the_last_frame_missed(clip, recording):
    study, video = recording(dict.fromkeys([*range(70), 119], THEATRE))
    assert withheld(study, video) == [*range(81), *range(107, 120)]


def test_labels_add_and_still_hold_when_detection_is_off(clip, recording, tmp_path):
    (tmp_path / "study/out_of_body").mkdir(parents=True)
    (tmp_path / "study/out_of_body/a.csv").write_text("start,end\n0,2")
    assert withheld(*recording({60: DRAPE})) == [0, 1, 2, 3, *range(56, 65)]
    assert withheld(*recording({60: DRAPE}, settings="detect_out_of_body: false")) == [0, 1, 2, 3]


def test_little_is_judged_and_nothing_twice(clip, recording, monkeypatch):
    study, video = recording({}, 1200)
    assert list(examples(study, video, video.frames, 2)) == [300, 900]
    assert clip.pictures <= out_of_body.SURVEY + 10
    assert len(list(out_of_body.screening(study, appearance.CPU, video, [0, 7, 1199]))) == 3
    assert clip.pictures < 200  # of 600 seconds: a shot shares its embedding
    monkeypatch.setattr(Video, "_pictures", lambda _, frames: iter([1 / 0 for _ in frames]))
    assert withheld(study, video) == []


def test_bench_work_is_withheld_with_the_line_that_shows_it(clip, recording, run, tmp_path):
    study, video = recording(dict.fromkeys(range(120), DRAPE))
    assert examples(study, video, video.frames, 3) == {}
    run("features", study=str(study.root), out=str(tmp_path / "out"), sample_rate=0.1)
    line = f"`detect_out_of_body: false` to {study.root / 'study.yaml'}"
    assert line in summary(tmp_path / "out")


def test_without_clip_nothing_is_shown(detector, recording):
    study, video = recording({}, 10)
    assert len(list(out_of_body.screening(study, appearance.CPU, video, [0, 1]))) == 2
    assert list(gate.pictures(study, video, [3])) == []
    assert "set `SPARSESURG_CLIP` to a local copy" in notice(study)


def test_a_local_clip_embeds_without_drawing_random_numbers(
    detector, recording, text_encoder, monkeypatch
):
    monkeypatch.setenv("SPARSESURG_CLIP", text_encoder)
    measured, state = appearance.Appearance(recording({4: DRAPE}, 6)[1]), torch.get_rng_state()
    cold, embeddings = measured.read(np.array([0, 2, 4]))
    assert cold.tolist() == [0, 0, 1]
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1, abs=1e-2)
    assert (embeddings[0] == embeddings[1]).all() and (embeddings[0] != embeddings[2]).any()
    assert measured.outward().shape == (24,)
    assert torch.equal(state, torch.get_rng_state())


def test_figures_films_and_rounds_hold_no_withheld_frame(clip, recording, tmp_path):
    study, video = recording({60: DRAPE})
    assert list(examples(study, video, video.frames, 1)) == [30]

    write_film(tmp_path / "film.mp4", study, video, lambda _, picture: (picture | 32, [], []))
    film = Video("film", tmp_path / "film.mp4", "")
    assert [picture.max() > 20 for picture in film.read([55, 56, 60, 65])] == [1, 0, 0, 1]

    masks = np.zeros((3, 32, 32), np.uint8)
    asked = open_round(study, tmp_path / "state", 1, [(video, [50, 60, 70])], masks, {1: "Hook"})
    names = ["a_000050.jpg", "a_000070.jpg"]
    assert sorted(path.name for path in (asked.folder / "images").iterdir()) == names
    images = json.loads((asked.folder / "coco.json").read_text())["images"]
    assert [image["file_name"] for image in images] == names
    assert len(asked.waiting(study)) == 3


def test_features_lists_what_is_withheld(clip, recording, run, tmp_path):
    study, _ = recording({60: DRAPE})
    run("features", study=str(study.root), out=str(tmp_path / "out"), sample_rate=1)
    assert (tmp_path / "out/withheld/a.csv").read_text() == "frame\n56\n58\n60\n62\n64\n"


def scene(seed):
    """An endoscope's circle of smooth tissue, with glints."""
    rng = np.random.default_rng(seed)
    tissue = cv2.resize(rng.integers(-35, 35, (9, 16, 3)) + np.float32(TISSUE), (320, 180))
    tissue[rng.random((180, 320)) < 0.004] = 255
    return (tissue * cv2.circle(np.zeros((180, 320, 1)), (160, 90), 100, 1, -1)).astype(np.uint8)


def lettered(picture, words, place, colour=(255, 255, 255)):
    return cv2.putText(picture, words, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour)


BURNT = {  # what is done to the n-th of 32 glimpses
    "border": lambda p, n: lettered(p, "DOE JANE 1961", (2, 14)),
    "briefly in the border": lambda p, n: lettered(p, "DOE", (2, 14)) if n == 0 else p,
    "clock": lambda p, n: lettered(p, f"{n * 37:04}", (270, 170)),
    "over the picture": lambda p, n: lettered(p, "DOE JANE", (120, 60), (0, 255, 0)),
    "at the start": lambda p, n: lettered(p, "DOE JANE", (120, 60)) if n < 6 else p,
    "faint": lambda p, n: p // 4 * 3 + lettered(p.copy(), "DOE JANE", (120, 60)) // 4 + p % 4,
    "upright": lambda p, n: cv2.transpose(lettered(cv2.transpose(p), "DOE JANE", (50, 150))),
    "inset": lambda p, n: cv2.rectangle(p, (2, 140), (45, 178), (n * 5 + 60,) * 3, -1),
}


@pytest.mark.parametrize("kind", BURNT)
def test_what_is_burnt_in_is_blanked_and_the_scene_is_not(kind):
    pictures = [BURNT[kind](scene(n), n) for n in range(32)]
    visible = visible_pixels(pictures, 600)
    assert (blank(pictures[0], visible) == blank(scene(0), visible)).all()
    assert visible[scene(0).any(-1)].mean() > 0.88


def test_before_a_still_camera_lettering_is_blanked_and_glints_are_not():
    assert visible_pixels([scene(0)] * 8, 60)[scene(0).any(-1)].mean() > 0.99
    picture = BURNT["over the picture"](scene(0), 0)
    visible = visible_pixels([picture] * 8, 60)
    assert (blank(picture, visible) == blank(scene(0), visible)).all()


def test_the_gate_blanks_at_the_source_size(tmp_path):
    (tmp_path / "videos/a").mkdir(parents=True)
    for n in range(3):
        picture = cv2.resize(BURNT["border"](scene(n), n), (1280, 720))
        Image.fromarray(picture).save(tmp_path / f"videos/a/{n}.jpg")
    study = open_study(tmp_path)
    ((frame, shown),) = gate.pictures(study, study.videos[0], [1])
    assert (frame, shown.shape) == (1, (720, 1280, 3))
    assert not shown[:70, :300].any() and shown[200:500, 400:900].any(-1).all()


DECODES = {"read", "glimpses", "chunks", "VideoCapture", "imread", "screening", "blanked"}
EMITS = {"imencode", "imwrite", "add_image", "add_layout_image", "imshow", "b64encode"}
EMITS |= {"fromarray", "add_stream", "VideoWriter", "post", "show", "display", "gallery"}
OTHER_READERS = "features", "pixels", "self", "file"
TRUSTED = {  # files that may do both, and why
    "study/video.py": "turns the decoder's pictures into arrays",
    "phantom/footage.py": "times the decoder on a temporary film",
    "importers/*": "write the user's own study",
    "annotation/*": "the editors show a study to its own annotator",
    "notebooks/benchmarks.py": "times the decoder, and shows only times",
    "notebooks/gpu.py": "likewise",
}


def calls(path):
    """The names of a file's calls, but for those that read bytes or features."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Call):
            owner, _, name = ast.unparse(node.func).rpartition(".")
            if name != "read" or (node.args and not owner.endswith(OTHER_READERS)):
                yield name


def test_no_picture_has_another_way_out():
    """No file both takes pictures from a video and lets pictures out, and no view takes any."""
    leaks = {}
    for path in [*(LIB / "sparsesurg").rglob("*.py"), *(ROOT / "notebooks").glob("*.py")]:
        if not any(f"{name}(" in path.read_text() for name in DECODES):
            continue
        used = set(calls(path))
        trusted = any(map(path.match, TRUSTED)) and not path.match("annotation/rounds.py")
        shows = used & EMITS or (path.parent.name == "views" and path.name != "gate.py")
        if shows and used & DECODES and not trusted:
            leaks[str(path.relative_to(ROOT))] = used & DECODES
    assert leaks == {}
