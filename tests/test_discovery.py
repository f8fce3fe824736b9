"""Our method for timelines with no labels, on planted problems."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from sparsesurg.evaluation.clusters import equal_split
from sparsesurg.features.recording import Recording
from sparsesurg.methods.discovery import method as method_module
from sparsesurg.methods.discovery.corpus import Corpus
from sparsesurg.methods.discovery.method import Discovery
from sparsesurg.methods.discovery.ordered import merge_down
from sparsesurg.metrics.matching import match


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def timelines(order, lengths, videos):
    lengths = torch.as_tensor(lengths) * (0.6 + 0.8 * torch.rand(videos, len(order)))
    return [torch.tensor(order).repeat_interleave(row.long()) for row in lengths]


def features(truths, width=16, noise=0.5):
    centres = torch.randn(int(torch.cat(truths).max()) + 1, width)
    return [centres[truth] + noise * torch.randn(len(truth), width) for truth in truths]


def accuracy(truths, probs):
    truths, found = [t.numpy() for t in truths], [p.argmax(1).numpy() for p in probs]
    meaning = match(truths, found, probs[0].shape[1])
    return np.mean(meaning[np.concatenate(found)] == np.concatenate(truths))


def fitted(recordings, texts=(), **config):
    torch.manual_seed(0)
    config = {"starts": 2, "bins_per_cluster": 14} | config
    method = Discovery(Discovery.Config(recordings[0].frames.shape[1], **config))
    findings = method.fit(recordings, [str(i) for i in range(len(recordings))], texts)
    return findings, [method.predict(recording) for recording in recordings]


def test_short_phases_are_found_beside_long_ones_in_videos_that_were_not_searched(monkeypatch):
    monkeypatch.setattr(method_module, "SEARCHED", 5)
    truths = timelines(range(5), [12, 90, 16, 80, 10], videos=7)
    findings, probs = fitted([*map(Recording.of_vectors, features(truths))], clusters=5)
    assert findings.order == "once"
    assert accuracy(truths, probs) > 0.97
    assert accuracy(truths, [equal_split(len(truth), 5) for truth in truths]) < 0.6


def test_phases_that_come_back_share_their_clusters():
    truths = timelines([0, 1, 2, 3, 1, 2, 3, 4], 20, videos=4)
    findings, probs = fitted([*map(Recording.of_vectors, features(truths))], clusters=5)
    assert (findings.order, accuracy(truths, probs) > 0.95) == ("any", True)


def test_a_loop_is_found_though_the_pictures_also_show_how_far_the_work_has_come():
    truths = timelines([0, *[1, 2, 3] * 4, 4], [10, *[20, 8, 8] * 4, 10], videos=3)
    progress, recordings = torch.randn(2, 16), []
    for truth, looks, speeds in zip(truths, features(truths), features(truths, 256), strict=True):
        time = torch.linspace(0, torch.pi, len(truth))
        looks = looks + torch.stack([time.cos(), (2 * time).cos()], 1) @ progress
        motion = speeds.relu().view(-1, 4, 8, 8)
        recordings.append(Recording(20 * time, looks, looks[:, None], motion))
    findings, probs = fitted(recordings, clusters=5, bins_per_cluster=28)
    assert (findings.order, findings.passes) == ("loop", 4)
    assert accuracy(truths, probs) > 0.6
    assert accuracy(truths, [equal_split(len(truth), 5) for truth in truths]) < 0.45
    operations = [replace(recording, times=20 * recording.times) for recording in recordings]
    assert fitted(operations, clusters=5)[0].order != "loop"  # its frames are seconds apart


def test_the_number_of_phases_is_estimated():
    truths = timelines(range(4), [20, 60, 20, 40], videos=4)
    _, probs = fitted([*map(Recording.of_vectors, features(truths))], most_clusters=8)
    assert probs[0].shape[1] == 4


def test_text_is_used_only_if_it_tells_what_the_pictures_do_not():
    truths = timelines(range(3), [15, 70, 15], videos=4)
    recordings = [*map(Recording.of_vectors, features(truths, noise=8))]
    random = [torch.randn(20, 8)[torch.arange(len(truth)) // 10] for truth in truths]
    (silent, alone), (useless, unchanged), (useful, better) = (
        fitted(recordings, texts, clusters=3)
        for texts in ((), random, features(truths, 8, noise=0))
    )
    assert (silent.text_gain, useless.text_gain < 0.1, useful.uses_text) == (None, True, True)
    assert all(map(torch.equal, alone, unchanged, strict=True))
    assert accuracy(truths, better) > max(accuracy(truths, alone), 0.85)


def test_merging_many_clusters_at_a_time_still_finds_uneven_steps():
    steps = torch.arange(20).repeat_interleave(torch.tensor([12, 40, 8, 20] * 5))
    cuts = list(merge_down(Corpus(torch.stack(features([steps] * 3)), "abc", 0.3), 70, 20))
    assert [cut.probs.shape[-1] for cut in cuts] == [24, 23, 22, 21, 20]
    assert (cuts[-1].probs.argmax(-1) == steps).float().mean() > 0.95


def test_a_video_is_predicted_from_other_patients_only():
    labels = one_hot(torch.tensor([0, 0, 1, 1])).float().expand(5, -1, -1)
    points = torch.tensor([9.0, 9, -1, -1, -1])[:, None, None] * (2 * labels[..., 1:] - 1)
    assert Corpus(points, "aabcd", 1).evidence(labels)[0].argmax(1).tolist() == [1, 1, 0, 0]
    assert Corpus(points, "aaaaa", 1).evidence(labels)[0].argmax(1).tolist() == [0, 0, 1, 1]
