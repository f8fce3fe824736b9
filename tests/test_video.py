from fractions import Fraction

import av
import numpy as np
import pytest
from conftest import write_video

from sparsesurg.errors import InputError
from sparsesurg.study.border import find_crop
from sparsesurg.study.masks import read_mask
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


def encoded(path, count=50, codec="libx264", options=None, stamps=None, aspect=None):
    """A video at 25 frames a second whose n-th frame has the grey level 40 + 4n, up to the 50th."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options=options or {})
        coder = stream.codec_context
        coder.height, coder.width, coder.sample_aspect_ratio = 48, 64, aspect or Fraction(1)
        for n in stamps or range(count):
            frame = av.VideoFrame.from_ndarray(
                np.full((48, 64, 3), 40 + n % 50 * 4, np.uint8), "rgb24"
            )
            frame.pts, frame.time_base = n, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Video("v", path, "p")


OPEN_GROUPS = {"x264-params": "open-gop=1:keyint=12:scenecut=0:bframes=3:b-adapt=0", "crf": "5"}


@pytest.mark.parametrize("skipped", [5, 9])  # into a group, and up to an open group's key frame
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".ts", "libx264"), (".mp4", "libx264"), (".mkv", "libx264"), (".ts", "mpeg2video")],
)
def test_a_file_cut_without_encoding_gives_what_a_player_shows(tmp_path, suffix, codec, skipped):
    options = OPEN_GROUPS if codec == "libx264" else {"g": "12", "bf": "2"}
    whole = encoded(tmp_path / f"whole{suffix}", 100, codec, options).path
    with av.open(str(whole)) as source, av.open(str(tmp_path / f"v{suffix}"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux() if packet.size][skipped:]:
            packet.stream = stream
            cut.mux(packet)
    with av.open(str(tmp_path / f"v{suffix}")) as player:
        shown = numbers(frame.to_ndarray(format="rgb24") for frame in player.decode(video=0))
    video = Video("v", tmp_path / f"v{suffix}", "p")
    assert numbers(video.read(video.frames)) == shown
    for frame in {*video.keyframes.tolist(), 45, 47, 49}:
        assert numbers(video.read([frame])) == [shown[frame]]


def test_frames_before_an_edit_lists_start_are_left_out(tmp_path):
    whole = encoded(tmp_path / "whole.mp4", options={"crf": "5"}).path
    with av.open(str(whole)) as source, av.open(str(tmp_path / "v.mp4"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        early = int(Fraction(7, 25) / source.streams.video[0].time_base)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = stream, packet.pts - early, packet.dts - early
            cut.mux(packet)
    video = Video("v", tmp_path / "v.mp4", "p")
    assert numbers(video.read(video.frames)) == list(range(7, 50))


def test_frames_that_a_recorder_dropped_keep_their_time(tmp_path):
    video = encoded(tmp_path / "v.avi", codec="mpeg4", stamps=[*range(10), *range(10, 50, 2)])
    assert video.times[[9, 11, -1]] == pytest.approx([0.36, 0.48, 1.92])
    assert numbers(video.read(video.sample(1))) == [0, 24]


def test_streams_that_were_joined_run_on(tmp_path):
    (tmp_path / "v.ts").write_bytes(2 * encoded(tmp_path / "one.ts").path.read_bytes())
    video = Video("v", tmp_path / "v.ts", "p")
    assert video.times == pytest.approx(np.arange(100) / 25)
    assert numbers(video.read([49, 50, 99])) == [49, 0, 49]


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mkv", "mpeg4"), (".avi", "mpeg4"), (".flv", "flv"), (".wmv", "wmv2")]
)
def test_a_half_copied_file_is_refused(tmp_path, suffix, codec):
    path = encoded(tmp_path / f"v{suffix}", 500, codec).path
    assert len(Video("v", path, "p").frames) == 500
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut short: it holds \d+ s of its 20 s"):
        Video("v", path, "p").sample(1)


@pytest.mark.parametrize("width", [96, 64])
def test_wide_pixels_are_made_square_and_masks_fit_either_shape(folder, width):
    encoded(folder.root / "videos/a.mp4", 2, aspect=Fraction(3, 2))
    study, video = folder.write("masks/a/0.png", np.zeros((48, width), np.uint8)).open()
    assert next(video.read([1])).shape == (48, 96, 3)
    assert read_mask(study, video, folder.root / "masks/a/0.png").shape == (48, 96)


def test_parts_and_images_of_another_size_show_the_whole_scene(folder):
    for n, scale in enumerate((1, 2)):
        picture = np.kron([[0, 0], [0, 255]], np.ones((24 * scale, 32 * scale))).astype(np.uint8)
        write_video(folder.root / f"videos/b/{n}.mp4", [0, 1], np.dstack([picture] * 3))
        folder.write(f"videos/c/{2 * n}.tif", picture.astype(np.uint16) << 8)
    for video in folder.open()[0].videos[1:]:
        first, later = video.read([0, 2])
        assert np.array_equal(first > 128, later > 128)
        assert (first > 128).mean() == 0.25
