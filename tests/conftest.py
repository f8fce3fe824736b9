import json
import tarfile
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARSESURG_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("dvc")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("SPARSESURG_BATCH", "1")
        patch.setenv("SPARSESURG_CLIP", "no/network")  # even on a machine that has downloaded it
        yield


@pytest.fixture(scope="session", autouse=True)
def no_detector():
    """Without CLIP the gate would withhold every frame. Gives what test_gate.py puts back."""
    from sparsesurg.features import out_of_body

    with pytest.MonkeyPatch.context() as patch:
        screens = out_of_body._screens
        patch.setattr(out_of_body, "_screens", lambda *_: False)
        yield screens


@pytest.fixture
def all_withheld(monkeypatch):
    """The gate lets nothing through, so a picture in any figure has come another way."""

    def refuse(figure, **_):
        raise AssertionError(f"'{figure.layout.title.text}' has pictures that bypassed the gate")

    monkeypatch.setattr("sparsesurg.views.gate.looks_outside", lambda _, __, n: np.ones_like(n) > 0)
    monkeypatch.setattr("plotly.graph_objects.Figure.add_image", refuse)


def save_model(folder, architecture, **arguments):
    """A timm model with random weights, saved as a user's local encoder would be."""
    import timm
    import torch
    from timm.models import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments)
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return str(folder / "model.safetensors")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    return save_model(folder, "vit_tiny_patch16_224", embed_dim=24, depth=1, num_classes=0)


@pytest.fixture(scope="session")
def fpn_encoder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("fpn"), "test_resnet")


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    """A small open_clip model with random weights, saved as a user's local one would be."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("clip")
    config = {
        "embed_dim": 24,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "width": 64, "layers": 1},
        "text_cfg": {"width": 16, "heads": 1, "layers": 1},
    }
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return str(folder)


@pytest.fixture(scope="session")
def small(encoder, fpn_encoder, text_encoder):
    """Settings that make every pretrained model a tiny local one."""
    models = {"encoder": encoder, "fpn_encoder": fpn_encoder, "text_encoder": text_encoder}
    return models | {"caption_model": text_encoder, "image_size": 64, "device": "cpu"}


@pytest.fixture(scope="session")
def phantom(tmp_path_factory):
    """Four short operations: op04 is the test patient, and only it and op03 have masks."""
    from sparsesurg.phantom.render import render_study

    root = tmp_path_factory.mktemp("rendered") / "phantom"
    render_study(root, operations=4, pace=0.05)
    with (root / "study.yaml").open("a") as file:  # for runs in other processes
        file.write("detect_out_of_body: false\n")
    return root


@pytest.fixture(scope="session")
def run(small):
    from functools import partial

    from notebooks import run_cells

    return partial(run_cells, shared=small)


def write_video(path, times, picture=None, codec="libx264", rotation=0):
    """A video whose n-th frame is shown at times[n], and has the grey level 40 + 4n."""
    from fractions import Fraction

    path.parent.mkdir(parents=True, exist_ok=True)
    rate = Fraction(1 / (times[1] - times[0])).limit_denominator(1001)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options={"crf": "5", "g": "8"})
        coder = stream.codec_context
        coder.height, coder.width = (48, 64) if picture is None else picture.shape[:2]
        if path.suffix != ".avi":
            coder.time_base = Fraction(1, 30000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            grey = np.full((48, 64, 3), 40 + 4 * number, np.uint8) if picture is None else picture
            frame = av.VideoFrame.from_ndarray(grey, "rgb24")
            frame.time_base = coder.time_base or 1 / rate
            frame.pts = round(time / frame.time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


class Folder:
    """A study under construction. Its video `a` has 50 frames at 5 a second."""

    def __init__(self, root):
        self.root = root
        write_video(root / "videos" / "a.mp4", np.arange(50) / 5)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def open(self):
        from sparsesurg.study.folder import open_study

        study = open_study(self.root)
        return study, study.videos[0]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "my étude")


class Trap:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The working folder of a user of release d110207: encoder/, study/, runs/ and state/.

    That release wrote all of it, on the synthetic phantom, at tiny sizes and in float32.
    """
    with tarfile.open(Path(__file__).parent / "released/d110207.tar.xz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    save_model(tmp_path / "released/fpn_encoder", "test_resnet")
    monkeypatch.chdir(tmp_path / "released")
    monkeypatch.setenv("SPARSESURG_EAGER", "1")
    return tmp_path / "released"
