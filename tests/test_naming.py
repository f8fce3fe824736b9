import numpy as np
import pytest

from sparsesurg.errors import InputError
from sparsesurg.pipeline.naming import FILE, Clusters, read_names
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.views.naming import name_boxes


@pytest.fixture
def discover(folder, tmp_path):
    _, video = folder.open()

    def clusters(order, lengths=(10, 25, 15)):
        labels = {video: np.repeat(order, lengths)}
        return Clusters("phase", 3, {video: video.frames}, labels, tmp_path / "state")

    return clusters


def test_a_typed_name_is_saved_and_exported_as_a_studys_timeline(folder, discover):
    clusters = discover([0, 1, 2])
    boxes = name_boxes(clusters, lambda: clusters.export(folder.root.parent))
    boxes.children[1].value = "Wrong"
    boxes.children[1].value = " Clip, cut: é "
    assert discover([0, 1, 2]).names() == ({1: "Clip, cut: é"}, [])
    (folder.root.parent / "timelines/phases").rename(folder.root / "phases")
    study, video = folder.open()
    assert class_names(study, "phase") == ["cluster 0", "Clip, cut: é", "cluster 2"]
    assert timeline(study, video, "phase", video.frames).tolist() == clusters.labels[video].tolist()


def test_a_name_follows_its_frames_when_the_numbers_change(discover):
    discover([0, 1, 2]).rename(0, "Start")
    discover([0, 1, 2]).rename(1, "Middle")
    assert discover([2, 0, 1], (12, 20, 18)).names() == ({2: "Start", 0: "Middle"}, [])


def test_names_that_no_longer_fit_are_reported_and_kept(discover):
    discover([0, 1, 2]).rename(0, "Start")
    discover([0, 1, 2]).rename(1, "Middle")
    merged = discover([0, 0, 2])
    merged.rename(2, "End")
    assert merged.names() == ({2: "End"}, ["Start", "Middle"])
    assert discover([0, 1, 2]).names() == ({0: "Start", 1: "Middle", 2: "End"}, [])


def test_format_1_opens_and_a_damaged_file_is_never_overwritten(discover, tmp_path):
    (tmp_path / "state").mkdir()
    text = "format: 1\nclusters:\n- {task: phase, cluster: 0, name: No, examples: {a: [40, 45]}}"
    (tmp_path / "state" / FILE).write_text(text)
    assert discover([0, 1, 2]).names() == ({2: "No"}, [])
    (tmp_path / "state" / FILE).write_text(text[:-3])
    with pytest.raises(InputError, match="can't be read"):
        discover([0, 1, 2]).rename(0, "Start")
    assert (tmp_path / "state" / FILE).read_text() == text[:-3]
    assert read_names(tmp_path) == []
