"""A frozen vision transformer in 8-bit integers, which OpenVINO compiles for the CPU.

A few channels of a transformer's tokens are far larger than the rest, and rounding would wipe the
others out. So the tokens are rotated at random, which makes all channels alike, and the weights
are rotated to match. That needs no calibration, so no picture's features depend on another's.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate

from sparsesurg.speed.cores import cores
from sparsesurg.speed.precision import compute_dtype
from sparsesurg.speed.threads import workers

# With this package at hand, OpenVINO would report each import to its makers.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino
import openvino.opset13 as ops

Node = Any  # of OpenVINO's graph
MIDDLE = 128  # the byte that stands for 0 among values of either sign
LOW = 32  # and among GELU's, which are at least -0.17
LEAST_RANGE = {MIDDLE: 1e-6, LOW: 1.3}  # so that LOW leaves room for that
DEVIATIONS = 4.2  # that a byte spans on each side of a normalised value
FAITHFUL = 0.99  # the mean cosine with the plain network's tokens, below which that one is kept
CHANNELS = np.array([2])


@torch.no_grad()
def quantise(network: Any, size: int, taps: Sequence[int] = (), callers: int = 0) -> bool:
    """Put a timm network's blocks in integers, if they are plain and keep a sample's features.

    They become one block, or one for each of the `taps`: the blocks whose outputs are read.
    """
    if not all(map(_is_plain, plain := getattr(network, "blocks", [None]))):
        return False
    blots = torch.randn(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    expected = network.forward_features(sample := interpolate(blots, size, mode="bicubic"))
    ends = [tap + 1 for tap in taps] or [len(plain)]
    groups = (plain[start:end] for start, end in pairwise([0, *ends]))
    tokens = expected.shape[1]
    network.blocks = nn.Sequential(*(Int8Blocks(group, tokens, callers) for group in groups))
    if not cosine_similarity(network.forward_features(sample), expected, -1).mean() > FAITHFUL:
        network.blocks = plain
    return network.blocks is not plain


def compiled(graph: Any, dtype: torch.dtype, callers: int = 0) -> Any:
    """The cores are shared among so many `callers` at once; by default, `thread_map`'s workers."""
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": cores(),
        "NUM_STREAMS": callers or workers(),
        "ENABLE_CPU_PINNING": False,  # another program may be on that core
    }
    return openvino.compile_model(graph, "CPU", settings)


class Int8Blocks(nn.Module):
    """Stands in for some blocks of a timm transformer. Several threads may call it at once."""

    def __init__(self, blocks: Any, tokens: int, callers: int) -> None:
        super().__init__()
        rotation = _rotation(blocks[0].attn.qkv.in_features)
        given = ops.parameter([1, tokens, len(rotation)], np.float32)
        x, layers = ops.matmul(given, _constant(rotation), False, False), _Layers(rotation)
        for block in blocks:
            attention, mlp = block.attn, block.mlp
            attended = _attend(layers.read(x, block.norm1, attention.qkv), attention.num_heads)
            x = ops.add(layers.write(attended, attention.proj, block.ls1, MIDDLE), x)
            hidden = ops.gelu(layers.read(x, block.norm2, mlp.fc1), "erf")
            x = ops.add(layers.write(hidden, mlp.fc2, block.ls2, LOW), x)
        graph = openvino.Model([ops.matmul(x, _constant(rotation), False, True)], [given])
        self._model = compiled(graph, compute_dtype(rotation.device), callers)
        self._idle: list[Any] = []  # requests, each with its own buffers

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, tokens, D), one picture at a time, which stays in the processor's cache."""
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        outputs = [request.infer(picture.numpy())[0] for picture in tokens.float().split(1)]
        self._idle.append(request)
        return torch.from_numpy(np.concatenate(outputs))


@dataclass(frozen=True)
class _Layers:
    """Linear layers that read rotated tokens, or write to them."""

    rotation: Tensor

    def read(self, x: Node, norm: nn.LayerNorm, layer: nn.Linear) -> Node:
        """layer(norm(x)). Rotated channels are about normal, so one range fits them all."""
        normalised = _bytes(ops.mvn(x, CHANNELS, True, norm.eps, "inside_sqrt"), MIDDLE, DEVIATIONS)
        product = _linear(normalised, layer.weight * norm.weight @ self.rotation)
        return ops.add(product, _constant(layer(norm.bias)[None, None]))

    def write(self, x: Node, layer: nn.Linear, layer_scale: nn.Module, zero: int) -> Node:
        """layer_scale(layer(x)), where each token of x has a range of its own."""
        largest = ops.reduce_max(ops.abs(x) if zero == MIDDLE else x, CHANNELS, True)
        largest = ops.maximum(largest, np.float32(LEAST_RANGE[zero]))
        scaled = _bytes(ops.multiply(x, ops.divide(np.float32(1), largest)), zero, 1)
        product = _linear(scaled, (layer_scale(layer.weight.T) @ self.rotation).T)
        bias = layer_scale(layer.bias) @ self.rotation
        return ops.add(ops.multiply(product, largest), _constant(bias[None, None]))


def _attend(qkv: Node, heads: int) -> Node:
    split = ops.reshape(qkv, np.array([0, 0, 3, heads, -1]), True)
    stacked = ops.split(ops.transpose(split, np.array([2, 0, 3, 1, 4])), np.array(0), 3)
    attended = ops.scaled_dot_product_attention(
        *(ops.squeeze(part, np.array([0])) for part in stacked.outputs())
    )
    return ops.reshape(ops.transpose(attended, np.array([0, 2, 1, 3])), np.array([0, 0, -1]), True)


def _bytes(x: Node, zero: int, highest: float) -> Node:
    limits = np.float32(-highest * zero / (255 - zero)), np.float32(highest)
    return ops.fake_quantize(x, *limits, *limits, 256)


def _linear(x: Node, weight: Tensor) -> Node:
    steps = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
    integers = ops.convert(_constant((weight / steps).round_().to(torch.int8)), "f32")
    return ops.matmul(x, ops.multiply(integers, _constant(steps)), False, True)


def _constant(values: Tensor) -> Node:
    return ops.constant(openvino.Tensor(values.contiguous().numpy()))


def _rotation(width: int) -> Tensor:
    """A fixed random rotation about the axis (1, …, 1), which layer normalisation commutes with."""
    bases = torch.randn(2, width, width, generator=torch.Generator().manual_seed(0))
    bases[:, :, 0] = 1
    first, second = torch.linalg.qr(bases).Q
    return first @ second.T


def _is_plain(block: Any) -> bool:
    """Whether it is timm's usual block. The sample's features show any finer difference."""
    from timm.layers import Mlp
    from timm.models.vision_transformer import Block

    if type(block) is not Block or type(block.mlp) is not Mlp:
        return False
    biased = block.norm1, block.norm2, block.attn.proj, block.mlp.fc2
    return type(block.mlp.act).__name__ == "GELU" and all(
        getattr(layer, "bias", None) is not None for layer in biased
    )
