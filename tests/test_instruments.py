"""`ours` of active_masks and its parts, on tensors."""

from math import log

import numpy as np
import pytest
import torch
from planted_tools import FEATURES, TOOLS, planted_clips, short_sighted_encoder, tool_iou

from sparsesurg.methods.instruments.data import masked_frames
from sparsesurg.methods.instruments.losses import multiple_instance_loss, segmentation_loss
from sparsesurg.methods.instruments.segmenter import InstrumentSegmenter
from sparsesurg.methods.instruments.selection import facility_location
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.models.high_res import HighResEncoder
from sparsesurg.speed.gpu import EAGER
from sparsesurg.speed.threads import thread_map


@pytest.fixture(autouse=True)
def seeded_float32(monkeypatch):
    monkeypatch.setenv(EAGER, "1")
    torch.manual_seed(0)


def test_ours_finds_and_names_planted_tools_from_presence_and_improves_with_masks():
    train, test, rng = planted_clips(24), planted_clips(6), np.random.default_rng(0)
    model = InstrumentSegmenter(InstrumentSegmenter.Config(FEATURES, TOOLS, steps=40))

    def predict(clip):
        encoded = model.encode(clip.patches(), clip.pictures(), short_sighted_encoder)
        return torch.stack(list(model.predict(encoded)))

    mean_mask = torch.cat([clip.masks for clip in train]).mean(0, keepdim=True)
    baseline = max(
        tool_iou(lambda clip, scale=scale: scale * mean_mask.expand_as(clip.masks), test)
        for scale in (2, 4, 8, 100)
    )
    model.fit(train, short_sighted_encoder, rng)
    from_presence = tool_iou(predict, test)
    model.fit_masks(masked_frames(train[:9]), short_sighted_encoder, rng)
    from_masks = tool_iou(predict, test)
    assert baseline + 0.3 < from_presence < from_masks - 0.05
    for clip in test:
        presence, _ = model.classify(clip.patches().movedim(1, -1))
        assert (presence > 0.5).tolist() == clip.tools.tolist()


def test_the_multiple_instance_loss_of_a_frame_worked_by_hand():
    foreground = torch.tensor([[1, 0.5, 0.5]])
    probs = torch.tensor([[[0.8, 0.1, 0.1], [0.4, 0.4, 0.2], [0.4, 0.2, 0.4]]])
    presence = torch.tensor([[1, 0, -1]])
    first, second = (0.8 + 0.2 + 0.2) / 3, (0.1 + 0.2 + 0.1) / 3  # the third tool is unknown
    frame = -(log(first) + log(1 - second)) / 3
    patches = -(log(0.82) + 0.5 * log(0.42) + 0.5 * log(0.42)) / 2
    loss = multiple_instance_loss(foreground, probs.log(), presence)
    assert float(loss) == pytest.approx(3 * frame + patches / 2)


def test_the_segmentation_loss_of_four_pixels_worked_by_hand():
    logits = torch.tensor([[[log(3), 0], [-log(3), 9]]])  # ¾, ½, ¼, and one that is unknown
    targets = torch.tensor([[[1.0, 1], [0, -1]]])
    cross_entropy = -(log(0.75) + log(0.5) + log(0.75)) / 3
    dice = (2 * 1.25 + 10) / (1.5 + 2 + 10)
    assert float(segmentation_loss(logits, targets)) == pytest.approx(3 * cross_entropy + 1 - dice)


def test_selection_takes_one_of_each_kind_largest_first_and_skips_a_corrected_kind():
    kinds = torch.eye(3)[[0, 1, 1, 1, 2, 2]]
    assert facility_location(kinds @ kinds.T, 3) == [1, 4, 0]
    assert facility_location(torch.cat([kinds, kinds[1:2]]) @ kinds.T, 2) == [4, 0]
    assert sorted(facility_location(kinds @ kinds.T, 99)) == list(range(6))


def test_clips_of_any_lengths_share_a_batch_and_padding_stays_out_of_its_statistics():
    network = ClipCNN(5, 2, width=4, narrow=0)
    clips = [torch.randn(length, 5, 3, 3) for length in (6, 1, 4)]
    network(clips)
    first = network.blocks[0]
    unpadded = torch.cat([first.conv(clip.transpose(0, 1)) for clip in clips], 1)
    torch.testing.assert_close(first.norm.running_mean, 0.1 * unpadded.mean((1, 2, 3)))
    for clip, maps in zip(clips, network.eval()(clips), strict=True):
        torch.testing.assert_close(maps, network([clip])[0])


def test_a_high_res_encoder_that_keeps_every_token_is_the_plain_one(encoder):
    pictures, saliency = 255 * torch.rand(2, 64, 64, 3), torch.rand(2, 2, 2)
    high_res = HighResEncoder(encoder, 32)
    torch.testing.assert_close(high_res(pictures, saliency, 1), high_res.encoder(pictures)[1])
    corners = torch.eye(4).view(4, 1, 2, 2)
    encoded = thread_map(lambda corner: high_res(pictures[:1], corner, 0.25), corners, 4)
    for corner, features in zip(corners, encoded, strict=True):
        assert torch.equal(features.any(-1), corner.kron(torch.ones(2, 2)).bool())
