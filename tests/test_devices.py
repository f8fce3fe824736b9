from types import SimpleNamespace

import pytest
import torch

from sparsesurg.errors import InputError
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.precision import has_bfloat16


@pytest.fixture
def card(monkeypatch):
    """One CUDA card, which raises its `fault` when it is used."""
    card, ones = SimpleNamespace(fault=None), torch.ones

    def allocate(*shape, device):
        if card.fault:
            raise card.fault
        return ones(*shape)

    monkeypatch.delenv("SPARSESURG_BATCH")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", allocate)
    return card


def test_auto_takes_a_card_that_works_and_a_named_one_must_exist(card):
    assert pick_device("auto").type == pick_device("CUDA:0").type == "cuda"
    with pytest.raises(InputError, match="no device 'cuda:1'"):
        pick_device("cuda:1")


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        (RuntimeError("The NVIDIA driver on your system is too old"), "Update the NVIDIA driver"),
        (RuntimeError("CUDA error: no kernel image is available"), "install a PyTorch"),
        (RuntimeError("CUDA error: out of memory"), "Free the card"),
    ],
)
def test_a_card_that_cannot_compute_is_passed_over_or_refused(card, capsys, fault, cure):
    card.fault = fault
    assert pick_device("auto").type == "cpu"
    assert cure in capsys.readouterr().err
    with pytest.raises(InputError, match=cure):
        pick_device("cuda")


def test_apple_silicon_is_used_only_when_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [pick_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


def test_the_chosen_card_is_asked_for_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda d: [(9, 0), (7, 5)][d.index])
    assert [has_bfloat16(torch.device("cuda", index)) for index in (0, 1)] == [True, False]
