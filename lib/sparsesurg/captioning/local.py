"""Captioners that run on this machine. Both describe one picture for each segment."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsesurg.captioning.window import Window
from sparsesurg.models.text import Clip
from sparsesurg.models.weights import fetching, transformers_model
from sparsesurg.study.border import resize

QUESTION = "This is a {procedure}. In one sentence: which instruments are visible, doing what?"
SLOTS = (
    (
        *("no instrument", "a metal grasper", "two graspers", "a white-tipped hook electrode"),
        *("scissors", "a clip applier", "a suction tube", "bipolar forceps", "a needle and thread"),
        *("a plastic specimen bag", "a trocar"),
    ),
    (
        *("holding tissue", "dissecting tissue", "burning tissue, with smoke", "cutting a vessel"),
        *("placing clips", "suturing", "rinsing with water", "near bleeding", "in a blurred view"),
    ),
)


class OnePictureEach:
    """What the local captioners share."""

    remote = False

    def __init__(self, name: str, identity: str, device: torch.device) -> None:
        self.name, self.identity, self.device = name, identity, device

    def picture_count(self, length: int) -> int:
        """Twelve segments, unless that would make them shorter than ten seconds."""
        return int(np.clip(length // 10, 1, 12))


class Generator(OnePictureEach):
    """A transformers vision-language model, which is too small to keep time or write JSON."""

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        model = transformers_model(AutoModelForImageTextToText, self.name, "caption_model")
        with fetching(self.name, "caption_model"):
            return AutoProcessor.from_pretrained(self.name), model.to(self.device).eval()

    def __call__(self, window: Window) -> str:
        processor, model = self._parts
        question = {"type": "text", "text": QUESTION.format(procedure=window.procedure)}
        chat = [{"role": "user", "content": [{"type": "image"}, question]}]
        inputs = processor(
            text=[processor.apply_chat_template(chat, add_generation_prompt=True)]
            * len(window.pictures),
            images=[[resize(picture, 512, 512)] for picture in window.pictures.values()],
            do_image_splitting=False,
            return_tensors="pt",
        ).to(self.device)
        tokens = model.generate(**inputs, max_new_tokens=32, do_sample=False)
        answers = tokens[:, inputs["input_ids"].shape[1] :]
        return window.reply(processor.batch_decode(answers, skip_special_tokens=True))


class PhrasePicker(OnePictureEach):
    """CLIP picks an instrument and an action from fixed lists, which no study's labels shape."""

    @cached_property
    def _parts(self) -> tuple[Clip, list[Tensor]]:
        clip = Clip(self.name, self.device, "caption_model")
        phrases = [clip([f"an endoscopic photo of surgery, {p}" for p in slot]) for slot in SLOTS]
        return clip, phrases

    def __call__(self, window: Window) -> str:
        clip, phrases = self._parts
        embeddings = clip.embed_pictures(list(window.pictures.values()))
        picks = [(embeddings @ slot.T).argmax(1).tolist() for slot in phrases]
        return window.reply([f"{SLOTS[0][a]}, {SLOTS[1][b]}" for a, b in zip(*picks, strict=True)])
