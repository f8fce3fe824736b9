"""SAM 2 (Ravi et al., 2024): redrawing rough masks, and following masks through a video."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from sparsesurg.kernels.components import connected_components
from sparsesurg.models.encoder import IMAGENET, Normalise
from sparsesurg.models.weights import fetching, transformers_model


class Sam:
    """A pretrained model. Pictures are (3, H, W), in 0–255."""

    def __init__(self, kind: str, name: str, device: torch.device, side: int = 0) -> None:
        """A `side` makes the video model work at another size than it was trained at."""
        import transformers

        network = getattr(transformers, kind)
        with fetching(name, "sam"):
            config = network.config_class.from_pretrained(name)
        if side:
            config.image_size = config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in (4, 8, 16)]
            config.memory_attention_rope_feat_sizes = [side // 16] * 2
        self.model = transformers_model(network, name, "sam", config=config).to(device).eval()
        self.side = self.model.config.prompt_encoder_config.image_size
        self._normalise = Normalise(*IMAGENET).to(device)

    def _pixels(self, picture: Tensor) -> Tensor:
        return interpolate(self._normalise(picture[None]), self.side, mode="bilinear")


class Redrawer(Sam):
    """Sharpens rough masks, one picture at a time."""

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__("Sam2Model", name, device)

    @torch.no_grad()
    def redraw(self, picture: Tensor, probs: Tensor) -> Tensor:
        """Prompt with the box and the innermost point of each piece of (C, S, S) masks."""
        planes = enumerate(probs.cpu().numpy() > 0.5)
        found = [(c, piece) for c, plane in planes for piece in connected_components(plane)]
        if not found:
            return probs
        prompts = probs.new_tensor([_prompt(piece) for _, piece in found]) * self.side
        logits = self.model(
            self._pixels(picture),
            input_boxes=prompts[None, :, :2].flatten(2),
            input_points=prompts[None, :, 2:],
            input_labels=torch.ones_like(prompts[None, :, 2:, 0], dtype=torch.long),
            multimask_output=False,
        ).pred_masks[0, :, 0]
        redrawn = logits.new_zeros(len(probs), *logits.shape[1:])
        for (c, _), plane in zip(found, logits.sigmoid(), strict=True):
            redrawn[c] = redrawn[c].maximum(plane)
        return redrawn.float()


class Tracker(Sam):
    """Follows masks from a key frame."""

    def __init__(self, name: str, device: torch.device, side: int = 0) -> None:
        super().__init__("Sam2VideoModel", name, device, side)

    @torch.no_grad()
    def follow(self, key: Tensor, masks: Tensor, pictures: Iterable[Tensor]) -> Iterator[Tensor]:
        """Track a key picture's (J, S, S) masks through the next pictures, giving logits."""
        from transformers import Sam2VideoInferenceSession

        device = masks.device
        session = Sam2VideoInferenceSession(
            video_height=masks.shape[1],
            video_width=masks.shape[2],
            inference_device=device,
            inference_state_device=device,
            video_storage_device=device,
            dtype=torch.float32,
        )
        for number, mask in enumerate(interpolate(masks[:, None], self.side, mode="bilinear")):
            session.add_mask_inputs(session.obj_id_to_idx(number), 0, (mask[None] > 0.5).float())
        session.obj_with_new_inputs = list(range(len(masks)))
        self.model(session, frame=self._pixels(key)[0])
        for picture in pictures:
            logits = self.model(session, frame=self._pixels(picture)[0]).pred_masks
            yield interpolate(logits.float(), masks.shape[1:], mode="bilinear")[:, 0]


def _prompt(piece: np.ndarray) -> list[list[float]]:
    """Two corners and a point, as shares of the side."""
    x, y, width, height = cv2.boundingRect(piece.astype(np.uint8))
    depth = cv2.distanceTransform(np.pad(piece, 1).astype(np.uint8), cv2.DIST_L2, 3)
    inner = np.subtract(cv2.minMaxLoc(depth)[3], 0.5)
    return (np.array([(x, y), (x + width, y + height), inner]) / len(piece)).tolist()
