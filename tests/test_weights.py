"""Local encoders, as their makers publish them."""

import json
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from conftest import Trap
from safetensors.torch import load_file, save_file

from sparsesurg.errors import InputError
from sparsesurg.models.encoder import Encoder
from sparsesurg.models.text import Clip
from sparsesurg.models.weights import is_spare, timm_model


@pytest.fixture
def local(encoder, tmp_path):
    return shutil.copytree(Path(encoder).parent, tmp_path / "model")


def retrained(path, seed=1):
    torch.manual_seed(seed)
    return {k: v + torch.rand(v.shape).to(v.dtype) for k, v in load_file(path).items()}


def under(prefix, tensors):
    return {prefix + key: value for key, value in tensors.items()}


def holds(network, tensors):
    return all(torch.equal(value, tensors[key]) for key, value in network.state_dict().items())


HEAD = {"head.mlp.0.weight": torch.ones(3, 3)}
WRAPPERS = {
    "plain": lambda right, _: right,
    "dino": lambda right, wrong: {
        "student": under("module.backbone.", wrong),
        "teacher": under("backbone.", right) | HEAD,
        "args": Namespace(arch="vit"),
        "best": np.float64(0.5),
    },
    "dinov2": lambda right, _: {
        "teacher": under("backbone.", {"mask_token": torch.ones(1, 24)})
        | {f"backbone.{k.replace('blocks.', 'blocks.0.')}": v for k, v in right.items()}
    },
    "mae": lambda right, _: {"model": right | {"decoder_embed.weight": torch.ones(2)}, "epoch": 9},
    "moco": lambda right, wrong: {
        "state_dict": under("module.base_encoder.", right | HEAD)
        | under("module.momentum_encoder.", wrong)
    },
    "compiled": lambda right, _: {"model_state_dict": under("_orig_mod.module.", right)},
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_named_file_is_loaded_from_under_its_wrappers(local, encoder, wrapper):
    right = retrained(encoder)
    torch.save(WRAPPERS[wrapper](right, retrained(encoder, 2)), local / "epoch50.pth")
    assert holds(Encoder(str(local / "epoch50.pth"), 224).network, right)


def test_clip_reads_sentences_without_their_padding_as_it_does_with_it(text_encoder):
    clip, sentences = Clip(str(text_encoder), torch.device("cpu")), ["", "a hook", "a b " * 60]
    for some in (sentences[:2], sentences):
        padded = clip.model.encode_text(clip.tokenise(some), normalize=True)
        assert torch.allclose(clip(some), padded, atol=1e-5)


def test_a_neighbour_is_never_loaded_instead(local, encoder, fpn_encoder, text_encoder, tmp_path):
    save_file(right := retrained(encoder), local / "epoch50.safetensors")
    assert holds(Encoder(str(local / "epoch50.safetensors"), 224).network, right)
    assert holds(Encoder(str(local), 224).network, load_file(encoder))

    cnn = shutil.copytree(Path(fpn_encoder).parent, tmp_path / "cnn") / "epoch50.safetensors"
    save_file(right := retrained(fpn_encoder), cnn)
    assert holds(timm_model(str(cnn), "fpn_encoder", features_only=True), right)

    clip = shutil.copytree(text_encoder, tmp_path / "clip") / "epoch50.safetensors"
    save_file(right := retrained(clip.with_name("open_clip_model.safetensors")), clip)
    assert holds(Clip(str(clip), torch.device("cpu")).model, right)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda tensors: tensors.pop("norm.bias"), "norm.bias is missing"),
        (lambda tensors: tensors.update({"norm.bias": torch.ones(5)}), r"is \(5,\), not \(24,\)"),
        (lambda tensors: tensors.update({"blocks.1.norm1.bias": torch.ones(24)}), "left over"),
        (lambda tensors: tensors.clear(), "is missing"),
    ],
)
def test_weights_that_do_not_fit_are_refused(local, encoder, change, fault):
    change(tensors := load_file(encoder))
    torch.save({"teacher": tensors}, local / "other.pth")
    with pytest.raises(InputError, match=fault):
        Encoder(str(local / "other.pth"), 224)


def test_a_hub_model_of_somebody_elses_is_checked_too(local, monkeypatch):
    config = timm.models._hub.load_model_config_from_path(local)
    monkeypatch.setattr("timm.models._factory.load_model_config_from_hf", lambda *_, **__: config)
    monkeypatch.setattr("timm.models.load_state_dict_from_hf", lambda *_, **__: HEAD)
    with pytest.raises(InputError, match="cls_token is missing"):
        Encoder("somebody/surgical-vit", 224)


def test_a_pickle_is_never_run(local, tmp_path):
    torch.save({"model": Trap(tmp_path / "sprung")}, local / "trap.pth")
    with pytest.raises(InputError, match="could run code"):
        Encoder(str(local / "trap.pth"), 224)
    assert not (tmp_path / "sprung").exists()


def test_an_unclear_name_is_refused_and_a_short_config_is_enough(tmp_path):
    tensors = timm.create_model("test_vit", img_size=224).state_dict()
    for name in ("a.pth", "b.pth"):
        torch.save(tensors, tmp_path / name)
    for name, cure in {"": "a.pth, b.pth; name one", "c.pth": "no such", "a.pth": "config"}.items():
        with pytest.raises(InputError, match=cure):
            Encoder(str(tmp_path / name), 224)
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_vit"}))
    assert holds(Encoder(str(tmp_path / "a.pth"), 224).network, tensors)
    assert holds(timm_model(str(tmp_path / "a.pth"), "", features_only=True).model, tensors)


def test_only_the_named_weights_identify_a_model(local):
    for name in ("pytorch_model.bin", "epoch50.pth"):
        (local / name).touch()

    def spare(name):
        return {path.name for path in local.iterdir() if is_spare(path, str(local / name))}

    assert spare("") == spare("model.safetensors") == {"epoch50.pth"}
    assert spare("epoch50.pth") == {"model.safetensors", "pytorch_model.bin"}
