"""A pretend GPU: real arithmetic on the CPU, under CUDA's rules about where tensors may be.

It refuses what a card would refuse, and notes each time that the host would have to wait for it.
"""

import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.utils import clip_grad
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

CUDA, CPU = torch.device("cuda"), torch.device("cpu")
WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__"}
WAITS |= {"nonzero", "unique", "unique_consecutive", "masked_select", "linalg_solve", "linalg_inv"}
SHAPE_ONLY = {"__deepcopy__", "view_as", "expand_as", "_has_compatible_shallow_copy_type"}
NEW = {"new_tensor", "tensor", "as_tensor"}


def on_card(value):
    return isinstance(value, Tensor) and value.__dict__.get("on_card", False)


def is_cuda(value):
    return isinstance(value, (str, torch.device)) and str(value).startswith("cuda")


def placed(result, there):
    for tensor in tree_flatten(result)[0]:
        if isinstance(tensor, Tensor):
            tensor.on_card = there
    return result


class Card(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits, self.recording, self.graphs = [], False, 0

    def wait(self, why):
        assert not self.recording, f"{why} can't be recorded in a CUDA graph"
        calls = (
            f"{f.f_code.co_filename}:{f.f_code.co_name}:{n}" for f, n in traceback.walk_stack(None)
        )
        self.waits.append(
            f"{why} at {next(c for c in calls if 'pretend' not in c and '/torch/' not in c)}"
        )

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self.attribute(function, *args)
        if name in ("to", "cpu"):
            return self.move(name, *args, **kwargs)
        if name == "pin_memory":
            (pinned := args[0].clone()).pinned = True
            return pinned
        if name == "_parse_to":
            return function(*args, **kwargs)
        tensors = [x for x in tree_flatten((args, kwargs))[0] if isinstance(x, Tensor)]
        there = any(map(on_card, tensors[:1] if name in SHAPE_ONLY else tensors))
        if name in ("numpy", "__array__") and there:
            raise TypeError("can't convert a CUDA tensor to NumPy")
        if name in ("__getitem__", "__setitem__"):
            there = self.index(*args)
        elif name == "copy_":
            there = on_card(args[0])
        elif there and name not in SHAPE_ONLY and any(x.ndim and not on_card(x) for x in tensors):
            raise RuntimeError(f"{name} got tensors on both the GPU and the CPU")
        if kwargs.get("device") is not None:
            there, kwargs["device"] = is_cuda(kwargs["device"]), CPU
        if there and name in WAITS | NEW:
            self.wait(name)
        result = function(*args, **kwargs)
        return placed(result, True) if there else result

    def attribute(self, function, tensor, *value):
        name = getattr(function.__self__, "__name__", "")
        if name == "device" and on_card(tensor):
            return CUDA
        if name == "data" and value:
            tensor.on_card = on_card(value[0])
        result = function(tensor, *value)
        return placed(result, True) if on_card(tensor) else result

    def move(self, name, tensor, *args, non_blocking=False, device=None, dtype=None, **rest):
        there = name == "to" and on_card(tensor)
        for arg in (*args, device):
            if isinstance(arg, Tensor):
                there, dtype = on_card(arg), arg.dtype
            elif isinstance(arg, torch.dtype):
                dtype = arg
            elif isinstance(arg, (str, torch.device)):
                there = is_cuda(arg)
        moves = there != on_card(tensor)
        if moves and not (non_blocking and tensor.__dict__.get("pinned")):
            self.wait("a blocking copy")
        return placed(
            tensor.to(dtype or tensor.dtype, **rest | {"copy": moves or rest.get("copy", False)}),
            there,
        )

    def index(self, tensor, index, *value):
        for part in index if isinstance(index, tuple) else (index,):
            if on_card(part) and not on_card(tensor):
                if part.ndim:
                    raise RuntimeError("a CPU tensor is indexed by one on the GPU")
                self.wait("an index")
            elif on_card(tensor) and (
                on_card(part) and (part.dtype == torch.bool or not part.ndim)
            ):
                self.wait("a mask, or a lone index")
            elif on_card(tensor) and not on_card(part) and hasattr(part, "__len__"):
                self.wait("an index from the host")
        return on_card(tensor)


@contextmanager
def pretend_gpu():
    """Threads and graphs run in line, since a torch function mode belongs to one thread."""
    card, autocast = Card(), torch.autocast

    def replayed(step, device):
        def strict(*inputs):
            card.recording, card.graphs = device.type == "cuda", card.graphs + 1
            try:
                return step(*inputs)
            finally:
                card.recording = False

        return strict

    def submit(_, work, *inputs):
        (done := Future()).set_result(work(*inputs))
        return done

    def grouped(*lists, plainly=clip_grad._group_tensors_by_device_and_dtype):
        return {(own[0][0][0].device, key[1]): own for key, own in plainly(*lists).items()}

    def bfloat16(kind, *args, **options):
        return autocast("cpu", *args, **options) if options.get("enabled", True) else nullcontext()

    def copied(weight, memo, plainly=torch.nn.Parameter.__deepcopy__):
        return placed(plainly(weight, memo), on_card(weight))

    cuda = {"device_count": lambda: 1, "get_device_capability": lambda _: (9, 0)}
    cuda |= {"synchronize": lambda *_: card.wait("synchronize")}
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        stack.enter_context(patch.object(torch.nn.Parameter, "__deepcopy__", copied))
        stack.enter_context(patch("torch.autocast", bfloat16))
        stack.enter_context(patch.object(ThreadPoolExecutor, "submit", submit))
        stack.enter_context(patch.object(clip_grad, "_group_tensors_by_device_and_dtype", grouped))
        for module in ("speed.gpu", "methods.training"):
            stack.enter_context(patch(f"sparsesurg.{module}.replayed", replayed))
        yield stack.enter_context(card)
