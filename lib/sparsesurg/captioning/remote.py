"""Captioners on a server. They get a window's frames as JPEG files, each after its time."""

import base64
import os
import random
import re
from time import sleep
from typing import Any

import cv2
import requests

from sparsesurg.captioning.window import RESUME, NoReply, Window
from sparsesurg.errors import InputError
from sparsesurg.study.border import resize

SIDE = 512  # pixels; OpenAI's low detail
MOST_BYTES = 19_000_000  # of a request; Gemini takes 20 MB inline, and OpenAI more
ATTEMPTS = 6
LONGEST_WAIT = 120.0  # seconds; a server that asks for more has run out of quota
TRANSIENT = {408, 409, 429, 500, 502, 503, 504}
# Gemini asks for a short wait even when the day's quota is gone.
SPENT = re.compile(r'insufficient_quota|"quotaId": ?"[^"]*PerDay')


class Server:
    """The retries and limits that both protocols share."""

    remote = True
    home: str
    variable: str

    def __init__(self, model: str, url: str, frames: int) -> None:
        self.model, self.url, self.frames = model, (url or self.home).rstrip("/"), frames
        self.identity = f"{type(self).__name__} {self.url} {model}"

    def picture_count(self, length: int) -> int:
        """At most one picture a second."""
        return min(self.frames, length)

    def __call__(self, window: Window) -> str:
        key = os.environ.get(self.variable, "").strip()
        if not key and self.url == self.home:
            raise InputError(f"Set the environment variable {self.variable} to use {self.url}.")
        parts: list[str | bytes] = []
        for second, picture in window.pictures.items():
            scale = min(1, SIDE / max(picture.shape))
            small = resize(picture, *(max(1, round(side * scale)) for side in picture.shape[:2]))
            _, jpeg = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])
            parts += [f"{second} s:", base64.b64encode(jpeg)]
        if sum(map(len, parts)) > MOST_BYTES:
            raise InputError("A window's frames are too large to send. Lower caption_frames.")
        answer = self._post(key, *self.request([*parts, window.prompt], key))
        try:
            return self.text(answer.json())
        except (ValueError, LookupError, TypeError) as error:
            raise NoReply("the reply has no text; a safety filter may have blocked it") from error

    def request(self, parts: list[str | bytes], key: str) -> tuple[str, dict[str, str], Any]:
        """The address, headers and body for these texts and base64 pictures."""
        raise NotImplementedError

    def text(self, answer: Any) -> str:
        """The model's words in a response's JSON."""
        raise NotImplementedError

    def _post(self, key: str, url: str, headers: dict[str, str], body: Any) -> requests.Response:
        for attempt in range(ATTEMPTS):
            wait = 2**attempt + random.random()
            try:  # frames go to the named server and nowhere else, so no redirect is followed
                answer = requests.post(
                    url, json=body, headers=headers, timeout=(10, 600), allow_redirects=False
                )
            except requests.RequestException as error:
                problem = f"no answer from {self.url} ({type(error).__name__})"
            else:
                if answer.status_code == 200:
                    return answer
                words = " ".join(
                    (answer.text.replace(key, "<key>") if key else answer.text).split()
                )
                problem = f"{self.url} answered {answer.status_code}: {words[:300]}"
                wait = max(wait, _asked_wait(answer))
                if SPENT.search(words) or wait > LONGEST_WAIT:
                    raise InputError(f"{problem} The quota of {self.variable} is spent. {RESUME}")
                if answer.status_code in (401, 403, 404) or "API_KEY_INVALID" in words:
                    cure = f"Check {self.variable}, caption_model and caption_url."
                    raise InputError(f"{problem} {cure}")
                if answer.status_code not in TRANSIENT:
                    break
            if attempt + 1 < ATTEMPTS:
                sleep(wait)
        raise NoReply(problem)


class Gemini(Server):
    """Google's generateContent."""

    home, variable = "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY"

    def request(self, parts: list[str | bytes], key: str) -> tuple[str, dict[str, str], Any]:
        content = [
            {"inline_data": {"mime_type": "image/jpeg", "data": part.decode()}}
            if isinstance(part, bytes)
            else {"text": part}
            for part in parts
        ]
        body = {
            "contents": [{"role": "user", "parts": content}],
            "generationConfig": {"responseMimeType": "application/json"},
        }
        return f"{self.url}/models/{self.model}:generateContent", {"x-goog-api-key": key}, body

    def text(self, answer: Any) -> str:
        parts = answer["candidates"][0]["content"]["parts"]
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))


class OpenAI(Server):
    """Chat completions, as OpenAI, vLLM, Ollama and others serve them."""

    home, variable = "https://api.openai.com/v1", "OPENAI_API_KEY"

    def request(self, parts: list[str | bytes], key: str) -> tuple[str, dict[str, str], Any]:
        content = [
            {
                "type": "image_url",
                "image_url": {"url": f"data:image/jpeg;base64,{part.decode()}", "detail": "low"},
            }
            if isinstance(part, bytes)
            else {"type": "text", "text": part}
            for part in parts
        ]
        body = {"model": self.model, "messages": [{"role": "user", "content": content}]}
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return f"{self.url}/chat/completions", headers, body

    def text(self, answer: Any) -> str:
        return "".join(answer["choices"][0]["message"]["content"])


def _asked_wait(answer: requests.Response) -> float:
    """The seconds in a Retry-After header, or in the RetryInfo of Gemini's error."""
    header = re.fullmatch(r"(\d+(?:\.\d+)?)", answer.headers.get("Retry-After", ""))
    asked = header or re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', answer.text)
    return float(asked[1]) if asked else 0.0
