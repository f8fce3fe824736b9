import numpy as np
import pytest

from sparsesurg.errors import InputError
from sparsesurg.pipeline.names_file import FILE, read_names, save_typed_names, write_form
from sparsesurg.pipeline.naming import Clusters
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.views.naming import name_boxes


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def discover(folder, state):
    _, video = folder.open()

    def clusters(order, lengths=(10, 25, 15), allowed=lambda _, frames: frames):
        labels = {video: np.repeat(order, lengths)}
        return Clusters("phase", max(order) + 1, {video: video.frames}, labels, state, allowed)

    return clusters


def type_into(out, old, new):
    (out / FILE).write_text((out / FILE).read_text().replace(f"name: {old}", f"name: {new}", 1))


def test_a_typed_name_is_saved_and_exported_as_a_studys_timeline(folder, discover):
    clusters = discover([0, 1, 2])
    boxes = name_boxes(clusters, lambda: clusters.export(folder.root.parent))
    boxes.children[1].value = "Wrong"
    boxes.children[1].value = " Clip, cut: é "
    assert (discover([0, 1, 2]).names(), clusters.unplaced()) == ({1: "Clip, cut: é"}, [])
    (folder.root.parent / "timelines/phases").rename(folder.root / "phases")
    study, video = folder.open()
    assert class_names(study, "phase") == ["cluster 0", "Clip, cut: é", "cluster 2"]
    assert timeline(study, video, "phase", video.frames).tolist() == clusters.labels[video].tolist()


def test_a_name_follows_its_frames_when_the_numbers_change(discover):
    discover([0, 1, 2]).rename(0, "Start")
    discover([0, 1, 2]).rename(1, "Middle")
    assert discover([2, 0, 1], (12, 20, 18)).names() == {2: "Start", 0: "Middle"}


def test_names_that_no_longer_fit_are_reported_and_outlive_a_new_one(discover):
    discover([0, 1, 2]).rename(0, "Start")
    discover([0, 1, 2]).rename(1, "Middle")
    merged = discover([0, 0, 2])
    assert (merged.names(), merged.unplaced()) == ({}, ["Start", "Middle"])
    merged.rename(0, "Both")
    assert merged.names() == {0: "Both"}
    assert discover([0, 1, 2]).names() == {0: "Start", 1: "Middle"}


def test_each_k_keeps_its_names(discover):
    coarse, middling, fine = [0, 0, 1], [0, 1, 2], ([0, 1, 2, 3], (10, 20, 5, 15))
    for cluster, name in enumerate(["Start", "Middle", "End"]):
        discover(middling).rename(cluster, name)
    assert discover(*fine).names() == {0: "Start", 1: "Middle", 3: "End"}
    discover(coarse).rename(0, "Early")
    discover(coarse).rename(1, "Late")
    discover(*fine).rename(1, "Most of the middle")
    discover(*fine).rename(0, "")
    assert discover(middling).names() == {0: "Start", 1: "Middle", 2: "End"}
    assert discover(coarse).names() == {0: "Early", 1: "Late"}
    assert discover(*fine).names() == {1: "Most of the middle"}


def test_names_typed_into_out_reach_the_state_but_stale_ones_do_not(discover, state, tmp_path):
    clusters, out = discover([0, 1, 2]), tmp_path / "out"
    clusters.rename(0, "Stat")
    clusters.rename(1, "Old")
    write_form(out, clusters.entries(), state)
    clusters.rename(1, "Middle")  # in another run's notebook
    type_into(out, "Stat", "Start")
    type_into(out, "''", "End")
    save_typed_names(out, tmp_path / "another study")
    assert read_names(tmp_path / "another study") == []
    for _ in range(2):
        save_typed_names(out, state)
        assert (clusters.names(), len(read_names(state))) == (
            {0: "Start", 1: "Middle", 2: "End"},
            3,
        )


def test_typical_frames_pass_the_gate_and_a_withheld_cluster_can_still_be_named(discover):
    clusters = discover([0, 1, 2], allowed=lambda _, frames: frames[frames >= 22])
    assert [*clusters.typical[1].values()] == [[24, 27, 31]]
    clusters.rename(0, "Out of body")
    assert discover([1, 0, 2]).names() == {1: "Out of body"}


def test_format_1_opens_and_a_damaged_file_is_never_overwritten(discover, state, tmp_path):
    text = "format: 1\nclusters:\n- {task: phase, cluster: 0, name: No, examples: {a: [40, 45]}}"
    (tmp_path / FILE).write_text(text)
    save_typed_names(tmp_path, state)
    assert discover([0, 1, 2]).names() == {2: "No"}
    (state / FILE).write_text(text[:-3])
    with pytest.raises(InputError, match="can't be read"):
        discover([0, 1, 2]).rename(0, "Start")
    assert (state / FILE).read_text() == text[:-3]
