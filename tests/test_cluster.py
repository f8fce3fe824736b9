"""Work that is shared among jobs, with submitit's local executor."""

from functools import partial

import numpy as np
import pytest
import torch
from conftest import write_video

from sparsesurg.commands import cluster
from sparsesurg.commands.cluster import Cluster, Job
from sparsesurg.errors import InputError
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.settings import locate


def test_jobs_encode_every_video_into_the_shared_cache(folder, encoder, tmp_path):
    write_video(folder.root / "videos/b.mp4", np.arange(20) / 5)
    settings = {"study": str(folder.root), "encoder": encoder, "image_size": 32, "device": "cpu"}
    Cluster("local", tmp_path / "logs", 2).encode([settings] * 3)
    study, _ = folder.open()
    store = Features(study, encoder, 32, torch.device("cpu"))
    assert store.prepare({video: video.sample(1) for video in study.videos}, "frames") == 0
    assert len(list(tmp_path.glob("logs/*_submitted.pkl"))) == 2


def test_each_job_gets_its_own_gpu_and_a_fault_stops_no_other(tmp_path, monkeypatch):
    import os

    def note(name):
        (tmp_path / name).write_text(os.environ["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setattr(cluster, "_gpus", lambda: ["4", "7"])
    tasks = [partial(note, "a"), partial(note, "b"), partial(locate, "profiles", "papr", ".yaml")]
    with pytest.raises(InputError, match=r"Did you mean 'paper'\?\nRun the same command again"):
        Cluster("local", tmp_path / "logs", 2).do([*tasks, partial(note, "c")])
    assert [(tmp_path / name).read_text() for name in "abc"] == ["4", "7", "7"]
    assert Job(tasks, {}).checkpoint().function.tasks == tasks
