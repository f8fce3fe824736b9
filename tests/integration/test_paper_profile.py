"""The `paper` profile from end to end on the CPU: its own models, on seconds of video.

This downloads about 2 GB of weights. DINOv2-base stands in for DINOv3 and Xception, which the hub
may withhold. It can't for RAFT, MViT and Mask2Former, so those have random weights.
"""

import json
import shutil

import pytest
import torch
import transformers
from notebooks import SCORED, TINY, read_run
from safetensors.torch import save_file
from torchvision.models.optical_flow import raft_large
from torchvision.models.video import mvit_v1_b

from sparsesurg.commands.cells import run_cells
from sparsesurg.commands.runner import resolve
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.pipeline.settings import declared

BASE = "timm/vit_base_patch14_dinov2.lvd142m"
SMALL = {  # each for the notebooks that have the setting
    **{"encoder": BASE, "cnn": BASE, "device": "cpu", "image_size": 56, "sample_rate": 0.2},
    **{"budgets": False, "predict_all": False, "films": 0},
    **dict.fromkeys(("batch_clips", "proposer_batch", "fpn_batch", "steps", "rounds"), 1),
}


@pytest.fixture(autouse=True)
def online(monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)


@pytest.fixture(scope="module")
def study(phantom, tmp_path_factory):
    """A training and a test patient, each with two key frames, and no captions."""
    root = tmp_path_factory.mktemp("study") / "two"
    shutil.copytree(phantom, root, ignore=shutil.ignore_patterns("op01*", "op02*", "captions"))
    (root / "videos.csv").write_text("video,split\nop03,train\nop04,test")
    for video in ("op03", "op04"):
        masks = sorted((root / "masks" / video).iterdir(), key=lambda path: int(path.stem))
        for path in masks[:2] + masks[4:]:
            path.unlink()
        regions = json.loads((path := root / "regions" / f"{video}.json").read_text())
        kept = {image["id"] for image in regions["images"][2:4]}
        regions["images"] = regions["images"][2:4]
        regions["annotations"] = [a for a in regions["annotations"] if a["image_id"] in kept]
        path.write_text(json.dumps(regions))
    return root


def untrained(folder):
    """SurgMINT's networks, as a user's local copies. MViT takes only 224 pixels."""
    torch.manual_seed(0)
    save_file(raft_large().state_dict(), flow := folder / "raft.safetensors")
    save_file(mvit_v1_b().state_dict(), video := folder / "mvit.safetensors")
    stages = [f"stage{n}" for n in (1, 2, 3, 4)]
    swin = transformers.SwinConfig(depths=[1] * 4, out_features=stages)
    config = transformers.Mask2FormerConfig(backbone_config=swin, train_num_points=512)
    transformers.Mask2FormerForUniversalSegmentation(config).save_pretrained(folder / "swin")
    return {"flow": flow, "video_model": video, "proposer": folder / "swin", "image_size": 224}


@pytest.mark.parametrize("name", SCORED)
def test_the_profile_trains_and_scores_every_task(name, study, tmp_path):
    given = SMALL | {"study": study, "out": tmp_path / "out", "state": tmp_path / "state"}
    given |= untrained(tmp_path) if name == "surgmint" else {}
    given = TINY[name] | {key: value for key, value in given.items() if key in declared(name)}
    run_cells(name, resolve(name, "paper", None, given))
    record, scores = read_run(tmp_path / "out"), read_scores(tmp_path / "out")
    assert record["status"] == "finished"
    for task, methods in SCORED[name].items():
        found = set(scores.method[scores.task == task])
        if name == "surgmint" and task.endswith("_live"):  # its centred clips see ahead
            assert found == set(methods.split()) - {"paper"}
        else:
            assert set(methods.split()) <= found
    if name == "timestamps":
        assert (record["settings"]["temporal"], record["settings"]["fine_tuned"]) == ("sahc", True)
    if name == "tasot":
        assert len(list((tmp_path / "out/captions").iterdir())) == 2
