"""CLIP as a zero-shot classifier of scenes: inside the body, or outside it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.models.encoder import Normalise
from sparsesurg.models.text import Clip
from sparsesurg.speed.precision import compute_dtype

# Both classes get every template, so the endoscope's circle and its blur favour neither.
TEMPLATES = (
    "a photo of {}",
    "a blurry photo of {}",
    "an endoscopic view of {}",
    "a laparoscopic view of {}",
)
INSIDE = (
    *("internal organs", "the liver and gallbladder", "the bowel", "wet red tissue and yellow fat"),
    *("surgical instruments dissecting tissue", "bleeding tissue", "burnt tissue and smoke"),
    *("a plastic bag among organs", "sutures in tissue", "the lung and heart", "mucosa"),
    *("cartilage inside a joint", "raw meat", "blood vessels"),
)
OUTSIDE = (
    *("an operating room", "a person's face", "people in gowns and masks", "blue drapes"),
    *("green drapes", "a gloved hand", "the skin of a belly", "a ceiling with lamps", "a floor"),
    *("equipment and monitors", "a table", "a document", "a screen with text", "a room"),
    *("a person", "cloth", "a wall and a door"),
)


class SceneEncoder:
    """Embeds pictures, and gives the direction in which their embeddings leave the body."""

    def __init__(self, name: str, device: torch.device, setting: str) -> None:
        with torch.random.fork_rng([]):  # or a run would depend on whether this was needed
            self.clip = Clip(name, device, setting)
        self.device, self.dtype = device, compute_dtype(device)
        self.visual = self.clip.model.visual.to(self.dtype)
        self.side = self.visual.image_size[0]  # of its pictures, in pixels
        recipe = self.visual.preprocess_cfg
        self.normalise = Normalise(recipe["mean"], recipe["std"]).to(device)

    @torch.inference_mode()
    def embed(self, pictures: np.ndarray) -> Tensor:
        """(N, side, side, 3) bytes to (N, D) unit vectors."""
        batch = self.normalise(torch.from_numpy(pictures).to(self.device).permute(0, 3, 1, 2))
        return normalize(self.visual(batch.to(self.dtype)).float())

    def outward(self) -> Tensor:
        """(D,): its product with an embedding is the mean logit of OUTSIDE less that of INSIDE."""

        def centre(subjects: tuple[str, ...]) -> Tensor:
            prompts = [template.format(subject) for subject in subjects for template in TEMPLATES]
            ensembles = self.clip(prompts).unflatten(0, (len(subjects), -1)).mean(1)
            return normalize(ensembles).mean(0)

        return 100 * (centre(OUTSIDE) - centre(INSIDE))  # 100 is CLIP's logit scale
