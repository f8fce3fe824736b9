"""Features of a study's frames: computed once, then read from the cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.features.cache import FeatureStore, feature_folder, model_key
from sparsesurg.features.motion import video_grids
from sparsesurg.features.recording import Recording
from sparsesurg.kernels.parts import frame_parts
from sparsesurg.models.encoder import Encoder
from sparsesurg.progress import progress
from sparsesurg.speed.device import batch_for
from sparsesurg.speed.gpu import send
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop
from sparsesurg.study.folder import Study
from sparsesurg.study.vectors import read_vectors
from sparsesurg.study.video import Video

CHUNK = 32  # frames per file, which is also the most that an interruption loses
MOTION_CHUNK = 512
PARTS = 16
SPATIAL_LABELS = ("tools", "masks", "regions")
Chunk = tuple[Video, list[int], np.ndarray]  # frames of a video, and their (N, S, S, 3) pictures


@dataclass
class Features:
    """Frames, cropped to the scene and stretched to `size`, as a frozen encoder sees them."""

    study: Study
    encoder: str
    size: int
    device: torch.device
    exported: str = ""  # the OUT of a `features` run, read before anything is computed
    decode: Callable[[Video, Sequence[int]], Iterator[np.ndarray]] = Video.read
    _stores: dict[tuple[Video, str], FeatureStore] = field(default_factory=dict, init=False)

    @cached_property
    def identity(self) -> str:
        """The encoder's hub name, or the digest of its files."""
        if (first := self.study.videos[0]).precomputed:
            return f"precomputed, {first.shape[1]} values"
        return model_key(self.encoder)

    @property
    def kinds(self) -> tuple[str, ...]:
        """Patch features are large, so they are kept only where some label can use them."""
        if self.study.having(*SPATIAL_LABELS):
            return ("frames", "parts", "patches")
        return ("frames", "parts")

    def prepare(self, wanted: dict[Video, np.ndarray], *kinds: str) -> int:
        """Compute what is missing of frames, parts, patches or pixels, and count those frames."""
        missing = {
            video: sorted({n for kind in kinds for n in self._store(video, kind).missing(frames)})
            for video, frames in wanted.items()
            if not video.precomputed
        }
        total = sum(map(len, missing.values()))
        if total:
            network = None if kinds == ("pixels",) else self.network
            with progress(None, "encode frames", total, hidden=total <= CHUNK) as bar:
                # This thread decodes, while others encode and write.
                for count in thread_map(
                    partial(self._encode, network, kinds), self.chunks(missing)
                ):
                    bar.update(count)
        return total

    def prepare_recordings(self, wanted: dict[Video, np.ndarray]) -> int:
        """Compute what `recording` lacks, and count the frames that had to be encoded."""
        encoded = self.prepare(wanted, "frames", "parts")
        missing = {
            video: frames
            for video in wanted
            if not video.precomputed
            and (frames := self._store(video, "motion").missing(wanted[video]))
        }
        total = sum(map(len, missing.values()))
        with progress(None, "measure motion", total, hidden=total <= 10 * CHUNK) as bar:
            for count in thread_map(self._measure_motion, missing.items()):
                bar.update(count)
        return encoded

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
        return send(self._store(video, kind).get(frames), self.device).float().movedim(-1, 1)

    def batch(self, kind: str, clips: Sequence[tuple[Video, np.ndarray]]) -> Tensor:
        """(B, T, C, H, W): equally long clips, sent to the device in one piece and as stored."""
        values = np.stack([self._store(video, kind).get(frames) for video, frames in clips])
        return send(values, self.device).movedim(-1, 2)

    def export(self, out: Path) -> None:
        """Put everything prepared into a run's output, where DVC can track it."""
        for store in self._stores.values():
            store.export(out)

    @cached_property
    def network(self) -> Encoder:
        """The encoder, loaded when it is first needed."""
        with torch.random.fork_rng([]):  # or a run would depend on whether this was needed
            network = Encoder(self.encoder, self.size)
        if network.size != self.size:
            raise InputError(
                f"image_size must be a multiple of the patch size of '{self.encoder}', "
                f"such as {network.size}."
            )
        return network.to(self.device).eval()

    def chunks(self, wanted: dict[Video, list[int]]) -> Iterator[Chunk]:
        """The encoder's input."""
        for video, frames in wanted.items():
            pictures = self.decode(video, frames)
            squares = (find_crop(video).cut(picture, self.size) for picture in pictures)
            for start in range(0, len(frames), CHUNK):
                yield video, frames[start : start + CHUNK], np.stack(list(islice(squares, CHUNK)))

    def _encode(self, network: Encoder | None, kinds: tuple[str, ...], chunk: Chunk) -> int:
        video, frames, pictures = chunk
        if "pixels" in kinds:
            self._store(video, "pixels").put(frames, pictures)
        if network:
            values = encode(network, pictures, self.device)
            for kind in values.keys() & {*kinds, *self.kinds}:
                self._store(video, kind).put(frames, values[kind].cpu().numpy())
        return len(frames)

    def _measure_motion(self, wanted: tuple[Video, list[int]]) -> int:
        video, frames = wanted
        grids = video_grids(video, frames)
        for start in range(0, len(frames), MOTION_CHUNK):
            chunk = np.stack(list(islice(grids, MOTION_CHUNK)))
            self._store(video, "motion").put(frames[start : start + MOTION_CHUNK], chunk)
        return len(frames)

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
    batches = send(pictures, device).split(batch_for(device))
    vectors, patches = zip(*map(network, batches), strict=True)
    grid = torch.cat(patches).half()
    parts = frame_parts(grid.float().flatten(1, 2), PARTS).half()
    return {"frames": torch.cat(vectors), "parts": parts, "patches": grid}
