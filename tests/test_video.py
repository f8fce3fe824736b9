import numpy as np
import pytest
from conftest import write_video

from sparsesurg.errors import InputError
from sparsesurg.study.border import find_crop
from sparsesurg.study.video import Video


def numbers(pictures):
    return [round((picture.mean() - 40) / 4) for picture in pictures]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts", ".mov"])
def test_frames_are_found_by_number_in_any_container(tmp_path, suffix):
    write_video(tmp_path / f"v{suffix}", np.arange(50) / 25)
    video = Video("v", tmp_path / f"v{suffix}", "p")
    assert video.sample(2).tolist() == [0, 12, 25, 37]
    assert numbers(video.read([0, 1, 17, 49])) == [0, 1, 17, 49]
    assert find_crop(video).columns == slice(0, 64)


def test_an_unknown_codec_is_named_as_the_cause(tmp_path):
    write_video(path := tmp_path / "v.avi", np.arange(5) / 25)
    path.write_bytes(path.read_bytes().replace(b"H264", b"QQQQ"))
    with pytest.raises(InputError, match="no decoder"):
        len(Video("v", path, "p").frames)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_leaping_over_a_long_gap_gives_the_same_frames(tmp_path, suffix):
    write_video(tmp_path / f"v{suffix}", 3 + 2.0 * np.arange(50))
    video = Video("v", tmp_path / f"v{suffix}", "p")
    for wanted in ([0, 24, 25, 49], [17], [16, 33, 48]):
        assert numbers(video.read(wanted)) == wanted


def test_a_variable_rate_is_sampled_by_presentation_time(tmp_path):
    write_video(tmp_path / "v.mp4", [*np.arange(20) / 10, *(2 + np.arange(5) / 2)])
    video = Video("v", tmp_path / "v.mp4", "p")
    assert numbers(video.read(video.sample(1))) == [0, 10, 20, 22, 24]


def test_a_late_first_time_stamp_is_time_zero(tmp_path):
    write_video(tmp_path / "v.mkv", 7 + np.arange(30) / 10)
    assert Video("v", tmp_path / "v.mkv", "p").sample(1).tolist() == [0, 10, 20]


def test_a_rotated_video_is_read_as_displayed(tmp_path):
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[:, 32:] = 255
    write_video(tmp_path / "v.mp4", [0, 1], picture, rotation=90)
    shown = next(Video("v", tmp_path / "v.mp4", "p").read([0]))
    assert shown.shape == (64, 48, 3)
    assert shown[:30].min() > 200 > 50 > shown[34:].max()  # the right side is now on top


def test_an_image_folder_keeps_its_numbers_and_gaps(folder):
    for number in (100, 9, 25):
        folder.write(f"videos/b/{number}.png", np.full((8, 8, 3), number, np.uint8))
    study, _ = folder.write("videos.csv", "video,fps\nb,25").open()
    video = study.videos[1]
    assert video.sample(1).tolist() == [9, 25, 100]
    assert video.times.tolist() == [0.36, 1, 4]
    assert [picture.max() for picture in video.read([9, 100])] == [9, 100]


def test_a_broken_video_is_named(folder):
    path = folder.root / "videos" / "a.mp4"
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=r"a\.mp4 is not a readable video"):
        folder.open()[1].sample(1)


def test_the_border_is_cut_off_and_results_return_to_the_source_frame(tmp_path):
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[4:44, 16:56] = 90
    picture[14:24, 36:46] = 250
    picture[:2, :5] = 255  # a recorder's overlay, in the border
    write_video(tmp_path / "v.mp4", [0, 1, 2], picture)
    crop = find_crop(Video("v", tmp_path / "v.mp4", "p"))
    assert (crop.rows, crop.columns) == (slice(4, 44), slice(16, 56))
    restored = crop.restore(np.float32(crop.cut(picture, 80)[None, :, :, 0]))[0] > 170
    assert np.argwhere(restored)[[0, -1]].tolist() == [[14, 36], [23, 45]]
    assert crop.restore_boxes(np.array([0.5, 0.25, 0.75, 0.5])).tolist() == [36, 14, 46, 24]
