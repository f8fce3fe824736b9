"""A damaged or outdated cache is computed again, and never gives a wrong feature."""

import shutil

import numpy as np
import pytest
import torch
from conftest import write_video

from sparsesurg import defaults
from sparsesurg.features import cache
from sparsesurg.pipeline.features import Features

CPU, FRAMES = torch.device("cpu"), np.arange(3)


@pytest.fixture
def study(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "cache"))
    write_video(folder.root / "videos/b.mp4", FRAMES, np.full((48, 64, 3), 200, np.uint8))
    return folder.open()[0]


def pixels(study):
    features = Features(study, "unused", 16, CPU)
    features.prepare(dict.fromkeys(study.videos, FRAMES), "pixels")
    return torch.stack([features.read("pixels", video, FRAMES) for video in study.videos])


@pytest.mark.parametrize("entries", ["digests/*", "features/**/*.npy"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content, _: b"",
        lambda content, _: content[:-9],
        lambda content, _: content[:-9] + bytes(9),
        lambda _, others: others,
    ],
)
def test_a_damaged_entry_is_computed_again(study, entries, damage):
    before, paths = pixels(study), list(defaults.cache().glob(entries))
    contents = [path.read_bytes() for path in paths]
    for path, content, others in zip(paths, contents, contents[1:] + contents[:1], strict=True):
        path.write_bytes(damage(content, others))
    assert not torch.equal(*before)
    assert torch.equal(pixels(study), before)


def test_the_key_covers_the_precision_and_the_preprocessing_code(study, tmp_path, monkeypatch):
    def key():
        return cache.feature_folder(study.videos[0], "frames", "encoder", 16, CPU)

    monkeypatch.setattr(cache, "compute_dtype", lambda _: torch.float32)
    keys = [key()]
    unneeded = shutil.ignore_patterns("phantom", "__pycache__")
    copy = shutil.copytree(defaults.PACKAGE, tmp_path / "lib", ignore=unneeded)
    monkeypatch.setattr(defaults, "PACKAGE", copy)
    assert key() == keys[0]
    with (copy / "study/border.py").open("a") as code:
        code.write("DARK = 30\n")
    keys.append(key())
    monkeypatch.setattr(cache, "compute_dtype", lambda _: torch.bfloat16)
    assert len({*keys, key()}) == 3
