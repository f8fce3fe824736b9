"""Captioning against a server on this machine that speaks both protocols."""

import base64
import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import cv2
import numpy as np
import pytest
import torch
from conftest import write_video
from PIL import Image

from sparsesurg.captioning import remote
from sparsesurg.captioning.local import SLOTS
from sparsesurg.captioning.videos import caption_videos, pick_captioner
from sparsesurg.captioning.window import read_reply
from sparsesurg.errors import InputError
from sparsesurg.study.captions import Caption, caption_at, read_captions, write_captions


def reply(*spans):
    segments = [{"start_sec": a, "end_sec": b, "description": text} for a, b, text in spans]
    return json.dumps({"video_id": "clip", "segments": segments})


GOOD = reply((0, 20, "a {hook}"), (20, 300, "a clip"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Sure!\n```json\n{GOOD}\n```", [(300, 320, "a {hook}"), (320, 400, "a clip")]),
        (GOOD[:-12], [(300, 320, "a {hook}")]),
        (reply((50, 90, "b"), (-3, 60, "a"), (50, 90, "b")), [(300, 360, "a"), (350, 390, "b")]),
        (
            reply((5, 5, "x"), (0, 9, " "), (120, 130, "late"), ("0:10", "1:00", "ok")),
            [(310, 360, "ok")],
        ),
        ("I can't help with that.", []),
    ],
)
def test_a_reply_is_read_as_far_as_it_goes(text, expected):
    assert read_reply(text, 300, 100) == [Caption(*row) for row in expected]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers, body))
        status, headers, content = self.server.answer(json.dumps(body))
        if status == 200 and isinstance(content, str):
            choice, parts = {"message": {"content": content}}, {"parts": [{"text": content}]}
            content = (
                {"choices": [choice]}
                if "chat" in self.path
                else {"candidates": [{"content": parts}]}
            )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.waits, server.answer = [], [], lambda _: (200, {}, GOOD)
        monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("OPENAI_API_KEY", "secret-o")
        monkeypatch.setenv("GEMINI_API_KEY", "secret-g")
        monkeypatch.setattr(remote, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def caption(folder, server):
    """Caption a video of 687 s, which makes three windows."""
    write_video(folder.root / "videos/a.mp4", 14.0 * np.arange(50))

    def run(name="openai"):
        study, video = folder.open()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        captions, failures = caption_videos(
            study, [video], pick_captioner(name, "m", url, 60, "cpu")
        )
        return captions[video], failures

    return run


@pytest.mark.parametrize(
    ("name", "path", "header"),
    [
        ("openai", "/v1/chat/completions", ("Authorization", "Bearer secret-o")),
        ("gemini", "/v1/models/m:generateContent", ("x-goog-api-key", "secret-g")),
    ],
)
def test_windows_are_asked_together_merged_and_cached(folder, server, caption, name, path, header):
    together = threading.Barrier(3, timeout=20)
    server.answer = lambda _: (together.wait(), (200, {}, GOOD))[1]
    folder.write("study.yaml", "procedure: hysterectomy\nphases: [Morcellation]")
    captions, failures = caption(name)
    spans = [(0, 20), (20, 300), (300, 320), (320, 600), (600, 620), (620, 687)]
    assert ([(c.start, c.end) for c in captions], failures) == (spans, [])
    for asked, headers, body in server.seen:
        assert (asked, headers[header[0]]) == (path, header[1])
        assert "hysterectomy" in str(body)
        assert "Morcellation" not in str(body)
    assert caption(name) == (captions, [])
    assert len(server.seen) == 3


@pytest.mark.parametrize(
    "answer",
    [
        (500, {}, {}),
        (400, {}, {}),
        (307, {"Location": "/other"}, {}),
        (200, {}, {}),
        (200, {}, "No."),
    ],
)
def test_a_failed_window_is_reported_left_blank_and_alone_retried(server, caption, answer):
    server.answer = lambda body: (
        answer if '"8 s:"' in body else (200, {}, GOOD)
    )  # the second window
    captions, (failure,) = caption()
    assert failure.startswith("a, 300–600 s")
    assert len(server.seen) == 2 + (remote.ATTEMPTS if answer[0] == 500 else 1)
    assert caption_at(captions, np.array([299, 301, 599, 601])) == ["a clip", "", "", "a {hook}"]
    server.seen, server.answer = [], lambda _: (200, {}, GOOD)
    assert (len(caption()[0]), len(server.seen)) == (6, 1)


@pytest.mark.parametrize(
    "busy",
    [(429, {"Retry-After": "33"}, {}), (429, {}, {"error": {"details": [{"retryDelay": "33s"}]}})],
)
def test_a_busy_server_is_given_the_time_it_asks_for(server, caption, busy):
    answers = iter([busy, *[(200, {}, GOOD)] * 3])
    server.answer = lambda _: next(answers)
    assert (len(caption()[0]), server.waits) == (6, [33])


DAILY = [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "20s"}]


@pytest.mark.parametrize(
    ("refusal", "cure"),
    [
        ((401, {}, {"error": "bad key secret-o"}), "Check OPENAI_API_KEY"),
        ((429, {}, {"code": "insufficient_quota"}), "quota of OPENAI_API_KEY is spent"),
        ((429, {}, {"error": {"message": "x" * 400, "details": DAILY}}), "is spent"),
    ],
)
def test_a_refusal_stops_the_run_without_retries_or_the_key(server, caption, refusal, cure):
    server.answer = lambda _: refusal
    with pytest.raises(InputError, match=cure) as error:
        caption()
    assert "secret" not in str(error.value)
    assert server.waits == []


def test_failures_in_a_row_stop_the_run_but_scattered_ones_never_do(folder, server, caption):
    write_video(folder.root / "videos/a.mp4", 301.0 * np.arange(30))  # window n has second n
    server.answer = lambda _: (400, {}, {})
    with pytest.raises(InputError, match="5 windows in a row failed, up to a, 1200–1500 s"):
        caption()
    assert len(server.seen) < 12
    server.answer = lambda body: (200, {}, "No." if re.search(r'[05] s:"', body) else GOOD)
    assert [len(caption()[1]), len(caption()[1])] == [6, 6]


def pictures(server):
    parts = [part for _, _, body in server.seen for part in body["contents"][0]["parts"]]
    jpegs = [part["inline_data"]["data"] for part in parts if "inline_data" in part]
    return [np.array(Image.open(io.BytesIO(base64.b64decode(jpeg)))) for jpeg in jpegs]


def test_frames_out_of_the_body_are_not_sent(folder, server, caption):
    folder.write("study.yaml", "out_of_body: Out").write(
        "phases/a.csv", "frame,phase\n0,In\n10,Out\n45,In"
    )
    caption("gemini")
    sent = {round((picture.mean() - 40) / 4) for picture in pictures(server)}
    assert sent == {*range(10), *range(45, 50)}


def test_a_request_carries_no_burnt_in_name(folder, server, caption):
    picture = cv2.circle(np.zeros((180, 320, 3), np.uint8), (160, 90), 100, (150, 60, 50), -1)
    cv2.putText(picture, "DOE JANE 1961-03-12", (2, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 255, 0))
    write_video(folder.root / "videos/a.mp4", np.arange(3.0), picture)
    caption("gemini")
    assert [(sent[..., 1].max() < 100, sent.any()) for sent in pictures(server)] == [(1, 1)] * 3


def test_a_studys_own_captions_win_and_survive_a_round_trip(folder, server, caption):
    study, video = folder.open()
    write_captions(folder.root / "captions", video, [Caption(0, 9, "µ-clip")])
    assert caption() == ([Caption(0, 9, "µ-clip")], [])
    assert (server.seen, read_captions(study, video)) == ([], [])


def test_a_server_is_used_only_when_named():
    assert not pick_captioner("vlm", "", "", 60, "cpu").remote
    with pytest.raises(InputError, match="captioner=gemini or openai"):
        pick_captioner("vlm", "", "http://127.0.0.1:1", 60, "cpu")


def test_clip_picks_phrases_for_consecutive_segments(folder, text_encoder):
    write_video(folder.root / "videos/a.mp4", np.arange(45.0))
    study, video = folder.open()
    picker = pick_captioner("clip", text_encoder, "", 60, torch.device("cpu"))
    captions = caption_videos(study, [video], picker)[0][video]
    assert [(c.start, c.end) for c in captions] == [(0, 12), (12, 23), (23, 34), (34, 45)]
    assert all(c.text in {f"{a}, {b}" for a, b in product(*SLOTS)} for c in captions)
