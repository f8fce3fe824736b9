import csv
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from pretend import CUDA, pretend_gpu

from sparsesurg.errors import InputError
from sparsesurg.evaluation.baselines import midpoint
from sparsesurg.evaluation.robustness import clicks_anywhere, odd_operations, replayed
from sparsesurg.features.motion import SIDE, frame_grid
from sparsesurg.features.recording import Recording
from sparsesurg.inference.live import Stream, live_recording
from sparsesurg.kernels.markov import forward_backward
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.methods.recognition import network
from sparsesurg.metrics.anticipation import anticipation_scores, countdowns
from sparsesurg.migrations.timestamps import ReleasedRecogniser
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.saved import read_model
from sparsesurg.study.folder import open_study
from sparsesurg.study.sampling import timeline_rate

CPU = torch.device("cpu")
CENTRES = np.random.default_rng(0).normal(size=(9, 16))
ORDER = [0, 1, 2, 1, 2, 3]


@pytest.fixture(scope="module", autouse=True)
def few_words():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sparsesurg.models.descriptor.WORDS", 16)
        yield


def planted(seed, order=ORDER, seconds=30, tail=()):
    """A recording and its truth. Each class has a vector, and each patient a shift."""
    rng = np.random.default_rng(seed)
    lengths = (seconds * rng.uniform(0.6, 1.4, len(order))).astype(int)
    truth = np.array([*np.repeat(order, lengths), *tail])
    vectors = CENTRES[truth] + 0.5 * rng.normal(size=(len(truth), 16)) + 0.3 * rng.normal(size=16)
    return Recording.of_vectors(torch.tensor(vectors).float()), truth


def clicked(truth, seed=0):
    return torch.tensor(clicks_anywhere(truth, np.random.default_rng(seed)))


def fitted(videos, labels=None, classes=4, model=None):
    torch.manual_seed(0)
    model = model or PhaseRecogniser(PhaseRecogniser.Config(classes))
    labels = labels or [clicked(truth, seed) for seed, (_, truth) in enumerate(videos)]
    return model, model.fit([r for r, _ in videos], labels, list(map(str, range(len(videos)))))


def accuracy(probs, truth):
    return (probs.argmax(1).numpy() == truth).mean()


@pytest.fixture(scope="module")
def trained(few_words):
    videos = [planted(seed) for seed in range(5)]
    return videos, *fitted(videos)


def test_forward_backward_sums_over_every_path():
    torch.manual_seed(0)
    videos = [torch.randn(4, 3), torch.randn(2, 3), torch.randn(1, 3)]
    steps, (first, last) = torch.randn(3, 3).softmax(1), torch.rand(2, 3)
    results = zip(videos, *forward_backward(videos, steps, first, last), strict=True)
    for evidence, posterior, counts, total in results:
        states, pairs = torch.zeros_like(evidence), torch.zeros(3, 3)
        for path in map(torch.tensor, product(range(3), repeat=len(evidence))):
            visits = torch.eye(3)[path]
            weight = first[path[0]] * last[path[-1]] * steps[path[:-1], path[1:]].prod()
            weight *= (evidence * visits).sum().exp()
            states += weight * visits
            pairs += weight * visits[:-1].T @ visits[1:]
        everything = states[0].sum()
        torch.testing.assert_close(posterior, states / everything)
        torch.testing.assert_close(counts, pairs / everything)
        torch.testing.assert_close(total, everything.log())


def test_repeating_steps_are_filled_and_recognised(trained):
    videos, model, fit = trained
    for seed, (_, truth) in enumerate(videos):
        assert (
            accuracy(fit.filled[seed], truth)
            > 0.95
            > np.mean(midpoint(clicked(truth, seed)).numpy() == truth)
        )
    recording, truth = planted(9, [0, 1, 2, 1, 2, 1, 2, 3])
    prediction = model.predict(recording)
    assert accuracy(prediction.probs, truth) > 0.93 and not prediction.unfamiliar
    low, high = prediction.intervals.T.numpy()
    assert (low <= np.bincount(truth)).all() and (np.bincount(truth) <= high).all()
    assert (high - low).max() < 40 and fit.click_accuracy > 0.8


def test_odd_operations_are_recognised(trained):
    recording, truth = planted(9)
    for name, rows in odd_operations(truth).items():
        assert accuracy(trained[1].predict(replayed(recording, rows)).probs, truth[rows]) > 0.9, (
            name
        )


def test_short_steps_survive_in_a_long_operation():
    videos = [planted(seed, [*range(8)] * 3, tail=[8] * 4000) for seed in range(3)]
    model, fit = fitted(videos, classes=9)
    recording, truth = planted(9, [*range(8)] * 3, tail=[8] * 4000)
    assert accuracy(fit.filled[0][:-4000], videos[0][1][:-4000]) > 0.93
    assert accuracy(model.predict(recording).probs[:-4000], truth[:-4000]) > 0.9


def test_uneven_gaps_and_other_rates_share_one_clock(trained):
    recording, truth = planted(9)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(truth)) < 0.4)
    assert accuracy(trained[1].predict(recording[torch.tensor(kept)]).probs, truth[kept]) > 0.9
    rows = np.arange(len(truth)).repeat(5)
    quicker = replace(recording[torch.tensor(rows)], times=torch.arange(len(rows)) / 5)
    assert accuracy(trained[1].predict(quicker).probs, truth[rows]) > 0.9
    assert trained[1].predict(recording[:1]).probs.sum() == pytest.approx(1)


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_videos_are_enough(count):
    videos = [planted(seed) for seed in range(count)]
    _, fit = fitted(videos)
    assert accuracy(fit.filled[0], videos[0][1]) > 0.9
    assert np.isnan(fit.click_accuracy) == (count == 1)
    with pytest.raises(InputError, match="needs a click"):
        fitted(videos, [torch.full((len(truth),), -1) for _, truth in videos])


def test_a_saved_model_goes_on_learning_from_timelines_with_unlabelled_ends(trained):
    model = PhaseRecogniser(PhaseRecogniser.Config(5))
    model.load_state_dict(fitted(trained[0], classes=5)[0].state_dict())
    videos = [planted(seed, [3, 0, 4, 3]) for seed in (5, 6)]
    labels = [torch.tensor(np.where(truth == 3, -1, truth)) for _, truth in videos]
    recording, truth = planted(9, [0, 4, 1, 2, 3])
    assert accuracy(model.predict(recording).probs, truth) < 0.9
    fitted(videos, labels, model=model)
    assert accuracy(model.predict(recording).probs, truth) > 0.9


def test_a_slip_is_disputed_and_does_not_spread(trained):
    videos, model, fit = trained
    (recording, truth), clicks = videos[0], clicked(videos[0][1])
    assert model.disputed(recording, clicks, fit.evidence[0]) == []
    clicks[3] = 3
    assert model.disputed(recording, clicks, fit.evidence[0]) == [3]
    probs = model.fill(recording, clicks, fit.evidence[0]).probs
    assert probs[3, 3] == 1 and accuracy(probs, truth) > 0.94


def test_clicks_are_suggested_where_the_pictures_say_nothing(trained):
    recording, truth = planted(9)
    start = int(np.argmax(truth == 2))
    recording.frames[start - 12 : start + 12] = torch.tensor(CENTRES[1:3].mean(0))
    positions = trained[1].suggest(recording, torch.full((len(truth),), -1), 3)
    assert abs(positions[0] - start) <= 12 and len(set(positions)) == 3


def test_noise_is_unfamiliar_and_its_confidence_falls(trained):
    noise = Recording.of_vectors(2 * torch.randn(100, 16))
    prediction = trained[1].predict(noise)
    assert prediction.unfamiliar and prediction.probs.max() < 0.4
    assert trained[1].predict_live(noise, 10)[0].max() < 0.4


def test_countdowns_beat_a_constant(trained):
    recording, truth = planted(9)
    probs, waits = trained[1].predict_live(recording, 30)
    real = countdowns(truth, recording.times.numpy(), 4, 30)
    assert accuracy(probs, truth) > 0.85
    ours, constant = (anticipation_scores(real, w, 30) for w in (waits.numpy(), 0 * real + 15))
    assert ours["wmae"] < 0.75 * constant["wmae"]


def test_live_output_is_the_same_in_pieces_and_whatever_follows(monkeypatch):
    monkeypatch.setattr(network, "STEPS", 3)
    monkeypatch.setattr("sparsesurg.methods.recogniser.SEGMENTS", 0)
    model, _ = fitted([planted(seed, seconds=80) for seed in range(3)])
    assert model.blended.all() and model.step == 2
    recording = planted(9, seconds=80)[0]
    recording = recording[torch.rand(len(recording)) < 0.7]
    whole, reader = model.predict_live(recording, 30), model.live(30)
    pieces = [
        reader.read(recording[a:b]) for a, b in [(0, 1), (1, 2), (2, 200), (200, 201), (201, None)]
    ]
    torch.testing.assert_close(
        torch.cat([probs for probs, _ in pieces]), whole[0], atol=1e-3, rtol=0
    )
    recording.frames[150:] = 9
    for before, after in zip(whole, model.predict_live(recording, 30), strict=True):
        torch.testing.assert_close(before[:150], after[:150])
        assert not torch.allclose(before[150:], after[150:])


def test_results_go_to_the_device_of_the_input():
    recording, truth = planted(0)
    with pretend_gpu():
        recording = Recording.of_vectors(recording.frames.to(CUDA))
        model, fit = fitted([(recording, truth)], [clicked(truth).to(CUDA)])
        results = fit.filled[0], model.to(CUDA).predict(recording).probs
        assert all(r.device == CUDA for r in (*results, *model.predict_live(recording, 9)))


def test_a_stream_matches_the_file_and_sees_no_later_picture(phantom, encoder):
    study = open_study(phantom)
    features, video = Features(study, encoder, 32, CPU), study.videos[0]
    frames = video.sample(2.5)[:20]
    recording = live_recording(video, frames, features)
    assert recording.motion[1:].any()
    model, _ = fitted([(recording, None)], [torch.arange(len(frames)) // 10], classes=2)

    def play(pictures):
        stream = Stream(model, ["a", "b"], features.network, 2.5, 5)
        return stream, [
            stream.step(p, 100 + t) for p, t in zip(pictures, video.times, strict=False)
        ]

    pictures = list(video.read(range(frames[-1] + 2)))
    stream, states = play(pictures)
    streamed = torch.tensor([list(states[frame + 1].probabilities.values()) for frame in frames])
    torch.testing.assert_close(streamed, model.predict_live(recording, 5)[0], atol=0.03, rtol=0)
    cut = frames[5] + 1
    _, changed = play(pictures[:cut] + [np.tril(p.T).T for p in pictures[cut : 2 * cut]])
    assert changed[:cut] == states[:cut] and changed[cut:] != states[cut : 2 * cut]
    with pytest.raises(InputError, match="rising seconds"):
        stream.step(pictures[0], 0)
    with pytest.raises(InputError, match="RGB bytes"):
        stream.step(pictures[0] / 255, 200)


def test_motion_has_its_direction_and_speed():
    texture = np.random.default_rng(0).integers(256, size=(SIDE // 4, SIDE // 4, 3), dtype="u1")
    picture = texture.repeat(4, 0).repeat(4, 1)
    grid = frame_grid([picture, np.roll(picture, 4, axis=1)], np.array([0, 0.4]))
    assert np.median(grid, (0, 1)) == pytest.approx([10, 0, 0, 0], abs=1)


@pytest.mark.parametrize(
    ("seconds", "clicks", "split", "rate"),
    [
        (3600, [], "train", 1),
        (100, [], "train", 2.5),
        (3600, [10, 900, 2000], "train", 1),
        (3600, [10, 14, 18], "train", 2.5),
        (3600, [10, 10.3, 900, 2000], "train", 5),
        (3600, [10, 10.3], "test", 1),
    ],
)
def test_the_rate_follows_the_study(tmp_path, seconds, clicks, split, rate):
    for folder in ("videos", "timestamps"):
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "videos/a.npy", np.ones((5 * seconds, 1)))
    (tmp_path / "videos.csv").write_text(f"video,fps,split\na,5,{split}\n")
    rows = [f"{time},P{number}\n" for number, time in enumerate(clicks)]
    (tmp_path / "timestamps/a.csv").write_text("".join(["time,phase\n", *rows]))
    assert timeline_rate(open_study(tmp_path)) == rate


def test_a_released_model_predicts_as_it_did(released, monkeypatch):
    monkeypatch.setattr("sparsesurg.models.descriptor.WORDS", 256)
    saved, study = read_model(released / "runs/timestamps"), open_study("study")
    features = Features(study, saved.settings["encoder"], saved.settings["image_size"], CPU)
    video = study.videos[-1]
    recording = features.recording(video, video.sample(saved.settings["sample_rate"]))
    confidence, labels = saved.method("ours", ReleasedRecogniser).predict(recording).probs.max(1)
    with (saved.source / f"predictions/phase/ours/{video.name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [saved.facts["phases"][label] for label in labels] == [row["label"] for row in rows]
    assert confidence.tolist() == pytest.approx([float(r["confidence"]) for r in rows], abs=0.01)
