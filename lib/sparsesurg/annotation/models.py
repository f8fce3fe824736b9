"""Which pretrained models the editors use. None is loaded, nor torch, until it is asked for."""

from dataclasses import dataclass

from sparsesurg import defaults


@dataclass(frozen=True)
class Models:
    """With the encoder and size of earlier runs, their cached features are used."""

    encoder: str = defaults.ENCODER
    image_size: int = defaults.IMAGE_SIZE
    sam: str = "facebook/sam2.1-hiera-tiny"
    device: str = "auto"
