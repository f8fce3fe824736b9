"""Like for like: rows in which methods read the same vectors. None of their models is saved."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.evaluation.baselines import midpoint, one_hot_labels
from sparsesurg.evaluation.clicked import ClickedVideo, ClickedVideos
from sparsesurg.evaluation.fitted import Fitted
from sparsesurg.features.recording import Recording
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.methods.discovery.method import Discovery
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study.splits import Fold
from sparsesurg.study.video import Video

UNSEEN = 0.01  # the count of a change of phase that no training video makes


def matched_discovery(
    run: Experiment,
    frames: Mapping[Video, np.ndarray],
    texts: Mapping[Video, Tensor],
    train_videos: Sequence[Video],
    clusters: int,
) -> dict[Video, Tensor]:
    """`Discovery` on each frame's vector and text alone, with no parts and no motion."""
    run.random_stream("ours", "matched")
    whole = ((video, run.features.recording(video, frames[video])) for video in frames)
    recordings = {video: Recording.of_vectors(read.frames, read.times) for video, read in whole}
    training = [recordings[video] for video in train_videos]
    width = training[0].frames.shape[1]
    method = Discovery(run.settings.into(Discovery.Config, features=width, clusters=clusters))
    patients = [video.patient for video in train_videos]
    method.to(run.device).fit(training, patients, [texts[v] for v in train_videos if texts])
    return {video: method.predict(recording) for video, recording in recordings.items()}


class MatchedRecognition:
    """`rows` has each method's folds, all from the clicks and features of the paper's network."""

    def __init__(self, data: ClickedVideos) -> None:
        self.data, self.classes = data, len(data.phases)
        self.rows: dict[str, list[Fitted]] = defaultdict(list)

    def add(
        self, fold: Fold, videos: Mapping[Video, ClickedVideo], paper: Fitted, first_round: Fitted
    ) -> None:
        """The next fold. `first_round` is the paper's network before any label has spread."""
        training = [videos[video] for video in fold.train]
        classify = single_frame_classifier(training, self.classes)
        self.rows["single_frame"].append(Fitted(lambda video: classify(videos[video].features)))
        self.rows["no_diffusion"].append(first_round)
        if not self.data.run.settings.causal:
            decode = markov_decoder([video.clicks for video in training], self.classes)
            self.rows["paper_matched"].append(Fitted(lambda video: decode(paper.predict(video))))
        self.rows["ours_matched"].append(self._ours(fold, videos))

    def _ours(self, fold: Fold, videos: Mapping[Video, ClickedVideo]) -> Fitted:
        run = self.data.run
        run.random_stream("ours", len(self.rows["ours_matched"]))
        recordings = {
            video: Recording.of_vectors(videos[video].features, self.data.recordings[video].times)
            for video in videos
        }
        model = PhaseRecogniser(PhaseRecogniser.Config(classes=self.classes))
        clicks = [videos[video].clicks for video in fold.train]
        fit = model.fit(
            [recordings[v] for v in fold.train], clicks, [v.patient for v in fold.train]
        )
        evidence = dict(zip(fold.train, fit.evidence, strict=True))

        def predict(video: Video) -> Tensor:
            if run.settings.causal:
                return model.predict_live(recordings[video], horizon=1)[0]
            return model.predict(recordings[video]).probs

        def fill(video: Video) -> Tensor:
            return model.fill(recordings[video], videos[video].clicks, evidence.get(video)).probs

        return Fitted(predict, fill)


def single_frame_classifier(
    videos: Sequence[ClickedVideo], classes: int
) -> Callable[[Tensor], Tensor]:
    """Class-balanced logistic regression on the clicked frames: (T, D) to (T, C) probabilities."""
    features = torch.cat([video.features[video.clicks >= 0] for video in videos]).cpu()
    labels = torch.cat([video.clicks[video.clicks >= 0] for video in videos]).cpu()
    weights, biases = torch.zeros(classes, features.shape[1]), torch.full((classes,), -torch.inf)
    biases[seen := labels.unique()] = 0
    if len(seen) > 1:
        model = LogisticRegression(class_weight="balanced", max_iter=1000).fit(features, labels)
        rows = seen[-len(model.coef_) :]  # of two classes, only the second has weights
        weights[rows] = torch.tensor(model.coef_).float()
        biases[rows] = torch.tensor(model.intercept_).float()
    return lambda frames: (frames @ weights.to(frames).T + biases.to(frames)).softmax(1)


def markov_decoder(labels: Sequence[Tensor], classes: int) -> Callable[[Tensor], Tensor]:
    """Smooths (T, C) probabilities by a hidden Markov model, counted from clicks or timelines."""
    timelines = [one_hot_labels(midpoint(video), classes) for video in labels]
    steps = torch.stack([t[:-1].T @ t[1:] for t in timelines]).sum(0)
    first, last = (torch.stack([t[end] for t in timelines]).sum(0) for end in (0, -1))
    frames = steps.sum(1) + last
    durations = frames / (frames - steps.diag()).clamp(min=1)
    ends = normalize(torch.stack([first, last]) + UNSEEN, p=1)
    return lambda probs: markov_posterior((probs + 1e-9).log(), durations, steps + UNSEEN, *ends)
