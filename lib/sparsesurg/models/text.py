"""Frozen text encoders for captions."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.models.weights import fetching, local_folder, transformers_model, weights_file
from sparsesurg.speed.layers import NoRandomWeights

CLIP = "timm/vit_base_patch32_clip_224.openai"
BATCH = 64


class Clip:
    """An open_clip model."""

    def __init__(self, name: str, device: torch.device, setting: str = "text_encoder") -> None:
        import open_clip

        folder = local_folder(name)
        source = f"local-dir:{folder}" if folder else f"hf-hub:{name}"
        with fetching(name, setting), NoRandomWeights():
            model, self.prepare = open_clip.create_model_from_pretrained(source)
            self.tokenise = open_clip.get_tokenizer(source)
            if folder:  # open_clip chose a file of its own there
                open_clip.load_checkpoint(model, str(weights_file(name)), weights_only=True)
        self.model, self.device = model.to(device).eval(), device

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """(J, D) unit vectors; a sentence is cut at 77 tokens."""
        batches = self.tokenise(list(sentences)).to(self.device).split(BATCH)
        return torch.cat([self._embed_tokens(batch) for batch in batches])

    @torch.no_grad()
    def embed_pictures(self, pictures: Sequence[np.ndarray]) -> Tensor:
        """(N, D) unit vectors for pictures, in the same space."""
        batch = torch.stack([self.prepare(Image.fromarray(picture)) for picture in pictures])
        return self.model.encode_image(batch.to(self.device), normalize=True)

    def _embed_tokens(self, tokens: Tensor) -> Tensor:
        """CLIP's own transformer is causal and is read at the end token, so padding is left off."""
        model = self.model
        if getattr(model, "attn_mask", None) is None or model.text_pool_type != "argmax":
            return model.encode_text(tokens, normalize=True)
        length = int(tokens.argmax(1).max()) + 1
        shortened = {
            "positional_embedding": model.positional_embedding[:length],
            "attn_mask": model.attn_mask[:length, :length],
        }
        return torch.func.functional_call(model, shortened, (None, tokens[:, :length]))[1]


class MeanTokens:
    """Any transformers text model, such as Gemma, with its last layer averaged over tokens."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        with fetching(name, "second_text_encoder"):
            self.tokenise = AutoTokenizer.from_pretrained(name)
        self.model = transformers_model(AutoModel, name, "second_text_encoder").to(device).eval()

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """(J, D) unit vectors."""
        options = {"truncation": True, "max_length": 128, "return_tensors": "pt"}
        inputs = (self.tokenise(text, **options).to(self.model.device) for text in sentences)
        return normalize(torch.cat([self.model(**x).last_hidden_state.mean(1) for x in inputs]))
