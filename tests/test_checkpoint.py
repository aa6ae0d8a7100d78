"""Models as others store them."""

import json
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from lotus_trainer import LotusError, ask
from lotus_trainer.families.checkpoint import Checkpoint


@pytest.mark.parametrize("stored", [torch.float16, torch.bfloat16, torch.float32])
def test_by_default_no_weight_is_rounded(tiny_folders, load, tmp_path, stored):
    model, _ = load(tiny_folders["llava"], stored)
    model.save_pretrained(tmp_path)
    checkpoint, cpu = Checkpoint.find(tmp_path), torch.device("cpu")
    loaded = checkpoint.load_model(checkpoint.dtype("auto", cpu), cpu)
    assert all(torch.equal(a.float(), b.float()) for a, b in zip(model.parameters(), loaded.parameters(), strict=True))


def test_an_adapter_that_does_not_fit_is_not_ignored(tiny_folders, load, tmp_path):
    get_peft_model(load(tiny_folders["llava"])[0], LoraConfig(target_modules=["down_proj"])).save_pretrained(tmp_path)
    path = tmp_path / "adapter_model.safetensors"
    save_file({name.replace("layers", "blocks"): weight for name, weight in load_file(path).items()}, path)
    with pytest.raises(LotusError, match="does not fit"):
        load(tmp_path)


def test_a_llava_with_no_processor_borrows_one_saved_by_transformers_4(tiny_folders, split, tmp_path):
    bare = shutil.copytree(tiny_folders["llava"], tmp_path / "bare", ignore=shutil.ignore_patterns("*processor*"))
    old = shutil.copytree(tiny_folders["llava"], tmp_path / "old")
    settings = json.loads((old / "processor_config.json").read_text())
    for key in ("patch_size", "num_additional_image_tokens", "vision_feature_select_strategy"):
        del settings[key]
    (old / "processor_config.json").write_text(json.dumps(settings))
    (image := tmp_path / "face.png").write_bytes(split.forget[0].pictures[0].data)
    with pytest.raises(LotusError, match="--processor"):
        ask("Who?", bare, image)
    expected = ask("Who?", tiny_folders["llava"], image, max_new_tokens=8)
    assert ask("Who?", bare, image, processor=old, max_new_tokens=8) == expected
