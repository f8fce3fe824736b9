"""The paper profile's real architectures, with random weights, and the parts that we built."""

import cv2
import numpy as np
import pytest
import torch
from conftest import save_model
from safetensors.torch import save_file

from sparsesurg.evaluation.race import eager
from sparsesurg.models.encoder import Encoder
from sparsesurg.models.flow import load_flow


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_dinov3_loses_its_class_and_register_tokens(tmp_path):
    name = save_model(tmp_path, "vit_base_patch16_dinov3", depth=1)
    frame, patches = Encoder(name, 224)(torch.zeros(1, 224, 224, 3, dtype=torch.uint8))
    assert (frame.shape, patches.shape) == ((1, 768), (1, 14, 14, 768))


def test_dis_points_from_the_target_to_the_key():
    noise = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (96, 96, 3)), (0, 0), 1.5)
    key = torch.from_numpy(noise).movedim(-1, 0)[None]
    flow = load_flow("dis", "cpu")(key.roll((3, 7), (2, 3)), key)
    assert flow.flatten(2).median(2).values[0].tolist() == pytest.approx([-7, -3], abs=0.2)


def test_raft_loads_from_a_file(tmp_path):
    from torchvision.models.optical_flow import raft_large

    raft, pictures = raft_large().eval(), torch.randint(256, (2, 1, 3, 128, 128), dtype=torch.uint8)
    save_file(raft.state_dict(), tmp_path / "raft.safetensors")
    flow = load_flow(str(tmp_path / "raft.safetensors"), "cpu")(*pictures)
    with torch.no_grad():
        torch.testing.assert_close(flow, raft(*(pictures / 127.5 - 1))[-1])


@torch.no_grad()
@eager()
def test_mvit_b_gives_torchvisions_class_token_and_the_rest(tmp_path):
    from torchvision.models.video import mvit_v1_b

    from sparsesurg.models.mvit import VideoBackbone

    mvit, clip = mvit_v1_b().eval(), 255 * torch.rand(1, 16, 3, 224, 224)
    save_file(mvit.state_dict(), tmp_path / "mvit.safetensors")
    tokens = VideoBackbone(str(tmp_path / "mvit.safetensors"), 3, 16, 224).eval()(clip)
    assert tokens.shape == (1, 1 + 8 * 7 * 7, 768)
    expected = mvit(((clip / 255 - 0.45) / 0.225).transpose(1, 2))
    torch.testing.assert_close(mvit.head(tokens[:, 0]), expected, atol=1e-4, rtol=0)


def test_a_pretrained_mask2former_takes_our_classes_and_an_empty_frame(tmp_path):
    import transformers

    from sparsesurg.models.proposer import SMALL, Proposer

    stages = ["stage1", "stage2", "stage3", "stage4"]
    swin = transformers.SwinConfig(embed_dim=24, depths=[1] * 4, out_features=stages)
    config = transformers.Mask2FormerConfig(backbone_config=swin, num_labels=80, **SMALL)
    transformers.Mask2FormerForUniversalSegmentation(config).save_pretrained(tmp_path)
    proposer, pictures = Proposer(str(tmp_path), 3, classes=2), 255 * torch.rand(2, 3, 224, 224)
    masks, labels = [torch.ones(1, 8, 8), torch.ones(0, 8, 8)], [torch.tensor([1]), torch.arange(0)]
    assert proposer.loss(pictures, masks, labels).isfinite()
    assert [x.shape for x in proposer(pictures, 8)] == [(2, 10), (2, 10, 8, 8), (2, 10, 64)]


@pytest.mark.parametrize("architecture", ["resnet50", "inception_v3", "legacy_xception"])
def test_the_spatial_studys_networks_can_be_fine_tuned(tmp_path, architecture):
    network = Encoder(save_model(tmp_path, architecture), 96, "cnn")
    frame, layer = network(255 * torch.rand(2, 96, 96, 3))
    frame.sum().backward()
    assert frame.shape == (2, 2048) == layer.shape[::3]
    assert network.network.num_features == 2048
    assert next(network.parameters()).grad.abs().sum() > 0
