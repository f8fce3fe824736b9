import shutil

import numpy as np
import pytest
import torch
from conftest import write_video

from sparsesurg.errors import InputError
from sparsesurg.features.cache import FeatureStore
from sparsesurg.features.chunks import CHUNK, Pass
from sparsesurg.files import atomic
from sparsesurg.kernels.packing import pack, unpack
from sparsesurg.pipeline.features import Features
from sparsesurg.study.border import find_crop
from sparsesurg.study.container import Container
from sparsesurg.study.folder import open_study

FRAMES = np.arange(50)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "cache"))


def encode(folder, encoder, size=32, exported="", frames=FRAMES):
    study, video = folder.open()
    store = Features(study, encoder, size, torch.device("cpu"), exported)
    return store.prepare({video: frames}, *store.kinds), store.frames(video, frames), store


def test_the_cache_is_keyed_by_content_and_settings(folder, encoder, fpn_encoder):
    assert encode(folder, encoder, frames=FRAMES[::5])[0] == 10
    assert encode(folder, encoder)[0] == 40
    (folder.root / "videos/a.mp4").rename(folder.root / "videos/b.mp4")
    assert encode(folder, encoder)[0] == 0
    assert encode(folder, encoder, size=48)[0] == 50
    assert encode(folder, fpn_encoder)[0] == 50
    write_video(folder.root / "videos/b.mp4", np.arange(50) / 4)
    assert encode(folder, encoder)[0] == 50


def test_an_interrupted_run_resumes_with_the_same_result(folder, encoder, tmp_path, monkeypatch):
    _, expected, _ = encode(folder, encoder)
    shutil.rmtree(tmp_path / "cache")
    put = FeatureStore.put

    def interrupted(store, frames, values):
        if frames[0] == CHUNK:
            raise KeyboardInterrupt
        put(store, frames, values)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FeatureStore, "put", interrupted)
        encode(folder, encoder)
    count, resumed, _ = encode(folder, encoder)
    assert count == 50 - CHUNK
    assert torch.equal(resumed, expected)


def test_an_export_spares_a_colleague_the_encoding(folder, encoder, tmp_path):
    _, expected, store = encode(folder, encoder)
    store.export(tmp_path / "out")
    shutil.rmtree(tmp_path / "cache")
    count, found, _ = encode(folder, encoder, exported=str(tmp_path / "out"))
    assert count == 0
    assert torch.equal(found, expected)


def test_a_chain_decodes_once_and_encodes_no_frame_twice(folder, encoder, monkeypatch):
    study, video = folder.open()
    find_crop(video)
    decoded, read = [], Container.read
    monkeypatch.setattr(
        Container, "read", lambda c, frames: decoded.extend(frames) or read(c, frames)
    )
    timelines, clips = (Features(study, encoder, 32, torch.device("cpu")) for _ in range(2))
    assert timelines.prepare_recordings({video: FRAMES[4::5]}) == 10
    assert len(decoded) == len(set(decoded)) == 30
    assert clips.prepare({video: FRAMES[4::5]}, "patches") == 0


def test_motion_is_the_same_across_chunks_and_passes(folder, phantom):
    video = open_study(phantom).videos[0]
    whole = Pass(video, set(), set(video.frames[: CHUNK + 3].tolist()))
    together = np.concatenate([chunk.motion() for chunk in whole.chunks(16)])
    alone = [next(Pass(video, set(), {n}).chunks(16)).motion()[0] for n in whole.frames]
    assert np.array_equal(together, alone)
    assert together[CHUNK].any()
    every = Pass(folder.open()[1], set(range(50)), {7, 49})
    assert [(p.frames[0], p.moving) for p in every.split()] == [(0, {7}), (32, {49})]


def test_patches_keep_their_direction_in_a_quarter_of_the_room():
    patches = torch.randn(3, 16, 16, 384) * torch.rand(384) + torch.randn(384)
    packed = pack(patches)
    assert packed[0].nbytes < 0.26 * patches[0].half().nbytes
    assert torch.cosine_similarity(unpack(packed), patches, -1).min() > 0.995
    assert torch.equal(unpack(packed[None])[0], unpack(packed))


def test_a_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "new" / "entry") as partial:
        partial.write_text("half")
        raise OSError("the disk is full")
    assert list((tmp_path / "new").iterdir()) == []


def test_a_missing_encoder_names_the_cure(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="set `encoder` to a local copy"):
        encode(folder, str(tmp_path / "empty"))
