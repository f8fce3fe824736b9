"""Frozen text encoders for captions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparsesurg.models.weights import fetching, local_folder


class Clip:
    """An open_clip model's text tower."""

    def __init__(self, name: str, device: torch.device) -> None:
        import open_clip

        folder = local_folder(name)
        source = f"local-dir:{folder}" if folder else f"hf-hub:{name}"
        with fetching(name, "text_encoder"):
            self.model = open_clip.create_model(source, require_pretrained=True).to(device).eval()
            self.tokenise = open_clip.get_tokenizer(source)
        self.device = device

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """(J, D) unit vectors; a sentence is cut at 77 tokens."""
        batches = self.tokenise(list(sentences)).to(self.device).split(64)
        return torch.cat([self.model.encode_text(batch, normalize=True) for batch in batches])
