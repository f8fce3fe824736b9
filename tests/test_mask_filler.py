"""Label interpolation in lib: intervals, optical flow and our filling."""

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from sparsesurg.kernels.warp import blur
from sparsesurg.methods.fusion import neighbours
from sparsesurg.methods.mask_filler import MaskFiller
from sparsesurg.methods.sam_filler import track_tools
from sparsesurg.models.flow import dis_flow, load_flow
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.intervals import KeyFrame, intervals, read_intervals


def moving_tool(frame):
    """A grey square that crosses red tissue at two pixels a frame."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 60, (48, 64)), (0, 0), 1.5)
    mask = np.zeros((48, 64), np.uint8)
    mask[16:32, 4 + 2 * frame : 20 + 2 * frame] = 3
    tool, tissue = 130 + np.roll(noise, 2 * frame, 1)[..., None], noise[..., None] + (170, 60, 60)
    picture = np.where(mask[..., None], tool, tissue).clip(0, 255).astype(np.uint8)
    return KeyFrame(frame, picture, mask)


def iou(first, second):
    return np.logical_and(first, second).sum() / np.logical_or(first, second).sum()


@pytest.fixture
def filler(fpn_encoder):
    torch.manual_seed(0)
    return MaskFiller(MaskFiller.Config((0, 1, 3), (3,), fpn_encoder, 48, 40, 1))


def test_each_target_gets_the_keys_on_both_sides(folder):
    targets = [2, 5, *range(20, 31), 40]
    found = list(read_intervals(folder.open()[1], [5, 9, 20, 30], targets, np.atleast_2d))
    pairs = [(one.frames, [key.mask.item() for key in one.keys]) for one in found]
    assert pairs == [([2], [5]), ([*range(21, 30)], [20, 30]), ([40], [30])]
    assert [key.frame for key in found[1].nearest] == [20] * 5 + [30] * 4
    pictures = [found[1].pictures[-1], *(key.picture for key in found[1].keys)]
    assert [round((picture.mean() - 40) / 4) for picture in pictures] == [29, 20, 30]


def test_ours_follows_a_moving_tool_where_copying_loses_it(filler):
    frames, rng = [moving_tool(n) for n in range(19)], np.random.default_rng(0)
    keys = frames[::9]
    filler.fit(keys, rng)
    before = filler.segmenter.head[2].weight.clone()
    tuned, scores = filler.fine_tuned(keys, rng), []
    assert filler.segmenter.head[2].weight.equal(before)
    assert not tuned.segmenter.head[2].weight.equal(before)
    for interval in intervals(keys, [(one.frame, one.picture) for one in frames]):
        filled = tuned.predict(interval)
        for n, mask, key in zip(interval.frames, filled, interval.nearest, strict=True):
            guesses = (key.mask, mask, tuned.segment(frames[n].picture))
            scores.append([iou(guess == 3, frames[n].mask) for guess in guesses])
    copied, ours, segmented = np.mean(scores, 0)
    assert len(scores) == 16
    assert copied < 0.6
    assert ours > 0.9
    assert segmented > 0.25  # the tool covers a twelfth of the picture


def test_our_loss_by_hand(filler):
    """One pixel of tissue class 0, which is given 1/4, with 1/2 for the other tissue."""
    logits, labels = torch.tensor([[0.25, 0.5, 0.25], [1, 0, 0]]).view(2, 1, 3, 1, 1)
    merged = -np.log(0.75) + ((1 - 2.5 / 2.75) + (1 - 1 / 1.25)) / 2
    by_class = -np.log(0.25) + ((1 - 1.5 / 2.25) + (1 - 1 / 1.5) + (1 - 1 / 1.25)) / 3
    assert filler.loss(logits.log(), labels) == pytest.approx(merged + by_class / 4, abs=1e-4)


def test_threads_that_share_a_raft_each_get_their_own_flow(tmp_path):
    from torchvision.models.optical_flow import raft_large

    torch.manual_seed(0)
    save_file(raft_large().state_dict(), tmp_path / "raft.safetensors")
    flow = load_flow(str(tmp_path / "raft.safetensors"), "cpu")
    pairs = 255 * torch.rand(2, 2, 1, 1, 20, 30)  # smaller than RAFT itself takes
    together = list(thread_map(lambda pair: flow(*pair), pairs, 2))
    assert together[0].shape == (1, 2, 20, 30)
    torch.testing.assert_close(together, [flow(*pair) for pair in pairs], atol=1e-3, rtol=1e-3)


def test_blur_is_a_box_filter():
    maps = torch.rand(1, 2, 9, 11)
    torch.testing.assert_close(
        blur(maps, 2)[..., 2:-2, 2:-2], torch.nn.functional.avg_pool2d(maps, 5, 1)
    )


def test_sam_tracks_the_nearest_keys_tools_and_copies_its_tissue():
    class Shifter:
        model = torch.zeros(0)  # gives the device

        def follow(self, key, masks, pictures):
            return (2 * masks.roll(n + 1, -1) - 1 for n in range(len(pictures)))

    picture = np.zeros((1, 5, 3), np.uint8)
    masks = np.array([[[3, 1, 1, 2, 2]], [[1, 1, 2, 2, 2]]], np.uint8)
    keys = [KeyFrame(0, picture, masks[0]), KeyFrame(4, picture, masks[1])]
    (interval,) = intervals(keys, [(n, picture) for n in (1, 2, 3)])
    filled = np.concatenate(track_tools(Shifter(), (3,), interval))
    assert filled.tolist() == [[0, 3, 1, 2, 2], [0, 1, 3, 2, 2], [1, 1, 2, 2, 2]]


def test_frames_take_the_mask_of_their_groups_middle_unless_they_look_different():
    texture = torch.rand(1, 3, 12, 16, generator=torch.Generator().manual_seed(0))
    pictures = torch.nn.functional.interpolate(255 * texture, (96, 128), mode="bilinear")
    pictures = pictures.repeat(8, 1, 1, 1)
    pictures[4, :, 20:60, 20:60] = 0
    carried = neighbours([0, 1, 2, 3, 4, 5, 6, 9], pictures, dis_flow)
    assert {row: middle for row, (middle, _) in carried.items()} == {0: 2, 1: 2, 3: 2, 5: 6}
