"""`ours` of active_masks and its parts, on tensors."""

from math import log

import numpy as np
import pytest
import torch
from planted_tools import FEATURES, SIDE, TOOLS, planted_clips, tool_iou
from torchvision.ops import masks_to_boxes

from sparsesurg.methods.instruments.data import masked_frames
from sparsesurg.methods.instruments.detector import Boxes, InstrumentDetector, _targets, _turned
from sparsesurg.methods.instruments.losses import multiple_instance_loss, segmentation_loss
from sparsesurg.methods.instruments.rendering import paste_instrument
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.methods.instruments.selection import facility_location
from sparsesurg.metrics.detection import detection_map
from sparsesurg.migrations.probed_masks import HighResEncoder
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.speed.gpu import EAGER
from sparsesurg.speed.threads import thread_map


@pytest.fixture(autouse=True)
def seeded_float32(monkeypatch):
    monkeypatch.setenv(EAGER, "1")
    torch.manual_seed(0)


def segmenter(encoder, steps):
    return ToolSegmenter(ToolSegmenter.Config(encoder, FEATURES, TOOLS, 1, 2 * SIDE, steps))


def iou_of(model, clips):
    def predict(clip):
        return torch.stack([*model.predict(clip.patches(), clip.pictures(), clip.frames)])

    return tool_iou(predict, clips)


@pytest.fixture(scope="module")
def from_presence(encoder):
    torch.manual_seed(0)
    train, model = planted_clips(24), segmenter(encoder, 40)
    model.fit(train, np.random.default_rng(0))
    return model, train, planted_clips(6)


def test_ours_finds_and_names_planted_tools_from_presence(from_presence):
    model, train, test = from_presence
    mean_mask = torch.cat([clip.masks for clip in train]).mean(0, keepdim=True)
    baseline = max(
        tool_iou(lambda clip, scale=scale: scale * mean_mask.expand_as(clip.masks), test)
        for scale in (2, 4, 8, 100)
    )
    assert iou_of(model, test) > baseline + 0.3
    for clip in test:
        presence, _ = model.namer.classify(clip.patches())
        assert (presence > 0.5).tolist() == clip.tools.tolist()


def test_masks_alone_teach_it_too_and_masks_of_tools_teach_no_tissue(from_presence, encoder):
    named, train, test = from_presence
    model = segmenter(encoder, 30)
    model.namer = named.namer
    before = iou_of(model, test)
    model.fit_masks(masked_frames(train[:9]), train, np.random.default_rng(0))
    assert iou_of(model, test) > max(0.8, before + 0.2)
    assert model.tissue(test[0].patches()) is None


def test_a_synthetic_instrument_enters_from_the_edge_and_changes_little_else():
    rng, picture = np.random.default_rng(0), np.full((96, 128, 3), [150, 50, 50], np.uint8)
    for _ in range(20):
        pasted, mask = paste_instrument(picture, rng)
        assert mask.sum() > mask[1:-1, 1:-1].sum() > 0
        assert mask.sum() <= (pasted != picture).any(-1).sum() < 8 * mask.sum()


def test_the_detector_boxes_planted_tips_and_says_what_they_do(from_presence):
    model, train, test = from_presence

    def tip(clip):
        if clip.tool is None:
            return Boxes(torch.zeros(0, 4), torch.zeros(0, TOOLS), torch.zeros(0, 2))
        _, top, right, bottom = masks_to_boxes(clip.masks[0, clip.tool, None])[0]
        corners = torch.tensor([[right - 7, top, right + 1, bottom + 1]]) / SIDE
        tool = torch.eye(TOOLS)[[clip.tool]]
        return Boxes(corners, tool, tool.flip(1))

    config = InstrumentDetector.Config(**vars(model.config), action_count=2, box_steps=200)
    detector = InstrumentDetector(config)
    detector.segmenter = model
    detector.fit({frame: tip(frame[0]) for frame in masked_frames(train)}, np.random.default_rng(0))
    pairs = [(tip(c), detector.predict(c.patches(), c.pictures())[0]) for c in test]
    for part in (1, 2):
        frames = [[(boxes.corners, boxes[part]) for boxes in pair] for pair in pairs]
        assert detection_map(frames, ["a", "b"])["map"] > 0.8


@pytest.mark.parametrize("turns", range(4))
def test_turned_box_targets_are_those_of_the_turned_box(turns):
    def targets(mask):
        corners = (masks_to_boxes(mask[0]) + torch.tensor([0, 0, 1, 1])) / 8
        return _targets(Boxes(corners, torch.ones(1, 1), torch.ones(1, 1)), 8)[None]

    mask = torch.zeros(1, 1, 8, 8)
    mask[..., 1:4, 2:7] = 1
    for mirrored in (0, 1):
        turned_mask, turned = _turned([mask, targets(mask)], turns, mirrored)
        torch.testing.assert_close(turned, targets(turned_mask))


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
    assert float(segmentation_loss(logits, targets)) == pytest.approx(2 * cross_entropy + 1 - dice)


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
