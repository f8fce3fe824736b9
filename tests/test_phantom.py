from itertools import islice

import numpy as np

from sparsesurg import defaults
from sparsesurg.metrics.timelines import segments
from sparsesurg.phantom.scene import Scene
from sparsesurg.phantom.script import write_script
from sparsesurg.study.check import checked_study
from sparsesurg.study.folder import open_study
from sparsesurg.study.labels import class_names, presence, timeline
from sparsesurg.study.masks import mask_files, read_mask, tool_ids
from sparsesurg.study.regions import read_regions

STUDY = open_study(defaults.STUDY)
PHASES = {video: timeline(STUDY, video, "phase", video.sample(1)) for video in STUDY.videos}


def test_it_is_small_and_has_every_kind_of_label():
    assert sum(path.stat().st_size for path in STUDY.root.rglob("*")) < 10e6
    _, table = checked_study(STUDY.root)
    assert len(table) >= 8
    kinds = ["phases", "steps", "tools", "masks", "regions", "captions"]
    assert (table.groupby("split")[kinds].sum() > 0).all(axis=None)


def test_phases_are_skipped_repeated_and_interrupted():
    orders = [[class_names(STUDY, "phase")[s[2]] for s in segments(p)] for p in PHASES.values()]
    assert any("Suturing" not in order for order in orders)
    assert any(len(set(order)) < len(order) for order in orders)
    assert any(STUDY.out_of_body[0] in order for order in orders)


def test_the_clock_does_not_give_the_phase_away():
    stretched = np.array([p[np.arange(100) * len(p) // 100] for p in PHASES.values()])
    best = [np.bincount(moment).max() for moment in stretched.T]  # even when fitted on all eight
    assert np.mean(best) / len(stretched) < 0.72


def test_masks_regions_and_presence_agree():
    video = STUDY.having("masks")[0]
    for frame, path in mask_files(STUDY, video).items():
        drawn = np.isin(tool_ids(STUDY), read_mask(STUDY, video, path))
        assert (presence(STUDY, video, np.array([frame]))[0] == drawn).all()
        outlined = {region.tool for region in read_regions(STUDY, video)[frame]}
        assert outlined == set(np.array(class_names(STUDY, "tool"))[drawn])


def test_the_renderer_draws_the_committed_study():
    rng, committed = np.random.default_rng([0, 1]), STUDY.videos[0]
    script = write_script(1, rng, pace=1.0)
    phases = [step.phase for step in script for _ in range(step.start, step.end)]
    assert phases == [class_names(STUDY, "phase")[phase] for phase in PHASES[committed]]
    shot = next(islice(Scene(rng).film(script), 40, None))
    assert np.abs(shot.picture.astype(int) - next(committed.read([40]))).mean() < 5
