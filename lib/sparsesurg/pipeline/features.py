"""Features of a study's frames: computed once, then read from the cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.features.cache import FeatureStore, feature_folder, model_key
from sparsesurg.features.chunks import CHUNK, Chunk, Decode, Pass
from sparsesurg.features.recording import Recording
from sparsesurg.kernels.packing import pack, unpack
from sparsesurg.kernels.parts import frame_parts
from sparsesurg.models.encoder import Encoder, frozen_encoder
from sparsesurg.progress import progress
from sparsesurg.speed.device import batch_for
from sparsesurg.speed.gpu import send
from sparsesurg.speed.precision import rounds
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop
from sparsesurg.study.folder import Study
from sparsesurg.study.vectors import read_vectors
from sparsesurg.study.video import Video

PARTS = 16
ENCODED = ("frames", "parts", "patches")  # the kinds of feature that the encoder gives


@dataclass
class Features:
    """Frames, cropped to the scene and stretched to `size`, as a frozen encoder sees them."""

    study: Study
    encoder: str
    size: int
    device: torch.device
    exported: str = ""  # the OUT of a `features` run, read before anything is computed
    decode: Decode | None = None  # in place of `Video.read`; it is called by one thread, in order
    kinds: tuple[str, ...] = ENCODED  # kept of every frame that is encoded, so that none is twice
    load: Callable[[], Encoder] | None = None  # gives an encoder that is shared with others
    _stores: dict[tuple[Video, str], FeatureStore] = field(default_factory=dict, init=False)

    @cached_property
    def identity(self) -> str:
        """The encoder's hub name, or the digest of its files."""
        if (first := self.study.videos[0]).precomputed:
            return f"precomputed, {first.shape[1]} values"
        return model_key(self.encoder)

    def prepare(self, wanted: dict[Video, np.ndarray], *kinds: str) -> int:
        """Compute what is missing of frames, parts, patches, pixels or motion.

        Gives the number of frames that lacked more than their motion.
        """
        passes = [self._missing(video, wanted[video], kinds) for video in wanted]
        passes = [one for one in passes if one.frames]
        total, encoded = sum(len(p.frames) for p in passes), sum(len(p.encoded) for p in passes)
        network = self.network if encoded and set(kinds) & set(ENCODED) else None
        if total:
            with progress(None, "encode frames", total, hidden=total <= CHUNK) as bar:
                for count in thread_map(partial(self._keep, network, kinds), self.chunks(passes)):
                    bar.update(count)
        return encoded

    def prepare_recordings(self, wanted: dict[Video, np.ndarray]) -> int:
        """Compute what `recording` lacks, and count the frames that had to be encoded."""
        return self.prepare(wanted, "frames", "parts", "motion")

    def recording(self, video: Video, frames: np.ndarray) -> Recording:
        """All that a timeline method reads of some rising frames, computed if it is missing."""
        self.prepare_recordings({video: frames})
        times = send(video.time_of(frames).astype(np.float32), self.device)
        if video.precomputed:
            return Recording.of_vectors(self.frames(video, frames), times)
        parts, grids = (
            send(self._store(video, kind).get(frames), self.device) for kind in ("parts", "motion")
        )
        return Recording.of_pictures(times, self.frames(video, frames), parts, grids)

    def frames(self, video: Video, frames: np.ndarray) -> Tensor:
        """(N, D): one vector per frame."""
        return self.read("frames", video, frames)

    def seen(self, video: Video, frames: np.ndarray) -> tuple[Tensor, Tensor]:
        """`frames`, and (N, D, PARTS): one vector for each different thing in a frame."""
        return self.frames(video, frames), self.read("parts", video, frames)

    def patches(self, video: Video, frames: np.ndarray) -> Tensor:
        """(N, D, h, w): one vector per patch."""
        return self.read("patches", video, frames)

    def read(self, kind: str, video: Video, frames: np.ndarray) -> Tensor:
        """Prepared frames on the device, channels first. Pixels run from 0 to 255."""
        if video.precomputed:  # such a frame is its own only part
            vectors = send(read_vectors(video.path)[frames], self.device)
            return vectors if kind == "frames" else vectors[..., None]
        return self._sent(kind, self._store(video, kind).get(frames)).float().movedim(-1, 1)

    def batch(self, kind: str, clips: Sequence[tuple[Video, np.ndarray]]) -> Tensor:
        """(B, T, C, H, W): equally long clips, sent to the device at once. Pixels stay bytes."""
        values = np.stack([self._store(video, kind).get(frames) for video, frames in clips])
        return self._sent(kind, values).movedim(-1, 2)

    def export(self, out: Path) -> None:
        """Put everything prepared into a run's output, where DVC can track it."""
        for store in self._stores.values():
            store.export(out)

    @cached_property
    def network(self) -> Encoder:
        """The encoder, loaded when it is first needed."""
        network = self.load() if self.load else frozen_encoder(self.encoder, self.size, self.device)
        if network.size != self.size:
            raise InputError(
                f"image_size must be a multiple of the patch size of '{self.encoder}', "
                f"such as {network.size}."
            )
        return network

    def chunks(self, passes: Sequence[Pass]) -> Iterator[Chunk]:
        """The encoder's input. Several threads decode, where a video can be entered midway."""
        if self.decode or not all(len(one.video.keyframes) > 1 for one in passes):
            for one in passes:
                yield from one.chunks(self.size, self.decode or Video.read)
            return
        for one in passes:
            find_crop(one.video)  # once, and not in each thread
        parts = (part for one in passes for part in one.split())
        for chunks in thread_map(lambda part: list(part.chunks(self.size)), parts):
            yield from chunks

    def _missing(self, video: Video, frames: np.ndarray, kinds: tuple[str, ...]) -> Pass:
        kinds = () if video.precomputed else kinds
        missing = {kind: self._store(video, kind).missing(frames) for kind in kinds}
        moving = set(missing.pop("motion", []))
        return Pass(video, set().union(*missing.values()), moving)

    def _keep(self, network: Encoder | None, kinds: tuple[str, ...], chunk: Chunk) -> int:
        video, frames = chunk.video, list(chunk.squares)
        if frames:
            pictures = np.stack(list(chunk.squares.values()))
            if "pixels" in kinds:
                self._store(video, "pixels").put(frames, pictures)
            values = encode(network, pictures, self.device) if network else {}
            for kind in values.keys() & {*kinds, *self.kinds}:
                value = values[kind]
                if kind == "patches":
                    value = pack(value) if rounds() else value.half()
                self._store(video, kind).put(frames, value.cpu().numpy())
        if chunk.windows:
            self._store(video, "motion").put(list(chunk.windows), chunk.motion())
        return len({*frames, *chunk.windows})

    def _sent(self, kind: str, stored: np.ndarray) -> Tensor:
        values = send(stored, self.device)
        return unpack(values) if kind == "patches" and stored.dtype == np.uint8 else values

    def _store(self, video: Video, kind: str) -> FeatureStore:
        if (video, kind) not in self._stores:
            encoder = "" if kind in ("pixels", "motion") else self.identity
            folder = feature_folder(video, kind, encoder, self.size, self.device)
            elsewhere = Path(self.exported) if self.exported else None
            self._stores.setdefault((video, kind), FeatureStore(folder, elsewhere))
        return self._stores[video, kind]


@torch.inference_mode()
def encode(network: Encoder, pictures: np.ndarray, device: torch.device) -> dict[str, Tensor]:
    """Each kind of feature of (N, S, S, 3) pictures."""
    batches = []
    for batch in send(pictures, device).split(batch_for(device)):
        vectors, patches = network(batch)
        batches.append((vectors, frame_parts(patches.flatten(1, 2), PARTS).half(), patches))
    return dict(zip(ENCODED, map(torch.cat, zip(*batches, strict=True)), strict=True))
