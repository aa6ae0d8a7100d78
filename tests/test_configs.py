"""The paper's grid, config files that build on others, and --dry-run."""

import json
import re
import shutil

import pytest
import torch
import transformers as hf
from cases import METHODS, QUICK, record
from safetensors.torch import load_file, save_file

from lotus_trainer import LotusError, UnlearnConfig, dry_run, unlearn
from lotus_trainer.cli.main import main
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.methods import trainer_class
from lotus_trainer.options import INPUTS, resolve


@pytest.mark.parametrize("ratio", [5, 10, 15])
@pytest.mark.parametrize("model", ["llava", "qwen"])
def test_every_method_takes_each_config_of_the_grid(model, ratio):
    for method in METHODS:
        kind = trainer_class(method).config_class
        options = resolve(kind, method, f"{model}-forget{ratio}", {})
        source, _, data, forget_ratio, _ = (options.pop(key, None) for key in INPUTS)
        assert (model in source.lower(), data, forget_ratio) == (True, "MLLMMU/MLLMU-Bench", ratio)
        args = kind(output_dir="unused", bf16=False, **options)
        settings = (args.learning_rate, args.num_train_epochs, args.per_device_train_batch_size, args.text_rows)
        if method == "lotus-paper":
            assert settings == (1e-5, 2, 4, False)
        elif method in ("ga", "grad-diff", "kl-min", "npo"):
            assert settings == (2e-5, 1, 4, False)


def test_the_released_vanillas_format_trains_under_its_config(tiny_folders, data, load, tmp_path):
    """fp32 shards, transformers 4's key names and no processor."""
    folder, renames = tmp_path / "released", {
        r"^model\.language_model\.": "language_model.model.",
        r"^lm_head": "language_model.lm_head",
        r"^model\.vision_tower\.(vision_model\.)?": "vision_tower.vision_model.",
        r"^model\.multi_modal": "multi_modal",
    }  # fmt: skip
    folder.mkdir()
    original, stored = load(tiny_folders["llava"])[0], {}
    for name, weight in original.state_dict().items():
        old = next(re.sub(pattern, new, name) for pattern, new in renames.items() if re.match(pattern, name))
        stored[old] = weight
    shard_of = {name: f"model-0000{1 + at % 2}-of-00002.safetensors" for at, name in enumerate(stored)}
    for shard in set(shard_of.values()):
        save_file({name: stored[name] for name in stored if shard_of[name] == shard}, folder / shard, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shard_of}))
    config = json.loads((tiny_folders["llava"] / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({"torch_dtype": config.pop("dtype"), **config}))

    inputs = {"config": "llava-forget5", "processor": tiny_folders["llava"], "forget_ratio": 33}
    run = unlearn("npo", folder, data, tmp_path / "run", **inputs, **QUICK)
    exported = load(run)[0].state_dict()
    assert record(run)["config"]["bf16"]
    for name, weight in original.state_dict().items():
        torch.testing.assert_close(exported[name], weight, atol=1e-4, rtol=0)
    assert any(not torch.equal(exported[name], weight) for name, weight in original.state_dict().items())


def test_an_unexpected_weight_is_an_error(tiny_folders, load, tmp_path):
    folder = shutil.copytree(tiny_folders["llava"], tmp_path / "model")
    path = folder / "model.safetensors"
    save_file(load_file(path) | {"language_model.model.layers.9.mlp.up_proj.weight": torch.ones(2)}, path)
    with pytest.raises(LotusError, match="1 unexpected weights"):
        load(folder)


def test_a_file_overrides_what_it_extends_and_a_section_its_file(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: llava-forget10\nviews: 5\n")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nlearning_rate: 1\nseed: 1\nmethods:\n  GA:\n    seed: 2\n")
    options = resolve(UnlearnConfig, "ga", tmp_path / "mine.yaml", {})
    assert options.items() >= {"forget_ratio": 10, "views": 5, "learning_rate": 1, "seed": 2, "phrasings": 1}.items()


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        ("extends: mine.yaml", "extends itself"),
        ("extends: absent", "absent is not a preset"),
        ("methods: {nop: {}}", "Did you mean npo"),
        ("methods: [ga]", "indented"),
    ],
)
def test_a_wrong_structure(tmp_path, content, saying):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(LotusError, match=saying):
        resolve(UnlearnConfig, "ga", tmp_path / "mine.yaml", {})


@pytest.mark.parametrize("options", [{}, {"tuning": "full"}, {"train_projector": True, "train_tower": True}])
def test_a_dry_run_foretells_steps_and_parameters(family, tiny_folders, data, tmp_path, monkeypatch, options):
    arguments = ("ga", tiny_folders[family], data, tmp_path / "run")
    options |= {"per_device_train_batch_size": 20, "gradient_accumulation_steps": 2, "num_train_epochs": 0.5}
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "load_model", lambda *_: pytest.fail("the model was loaded"))
        estimate = dry_run(*arguments, **options)
    assert not (tmp_path / "run").exists()
    run = record(unlearn(*arguments, **options))
    assert estimate["devices"][1]["steps"] == run["steps"] == 8
    assert estimate["trainable_parameters"] == run["trainable_parameters"]


def test_a_dry_run_at_7b_size(tiny_folders, data, tmp_path, capsys, monkeypatch):
    folder = shutil.copytree(tiny_folders["llava"], tmp_path / "model")
    hf.LlavaConfig(text_config=hf.LlamaConfig(vocab_size=32064), dtype="float32").save_pretrained(folder)
    lora, full, offloaded = (
        dry_run("npo", folder, data, dtype="bfloat16", **options)
        for options in ({}, {"tuning": "full"}, {"tuning": "full", "offload": "all"})
    )
    # LLaVA-1.5-7B's count, and rank 16 on seven maps in each of 32 blocks.
    assert lora["parameters"] == 7_063_427_072
    assert lora["trainable_parameters"] == 32 * 16 * (4 * 2 * 4096 + 3 * (4096 + 11008))
    gigabytes = [one["devices"][1]["device_bytes"] / 1e9 for one in (offloaded, lora, full)]
    assert 14 < gigabytes[0] <= gigabytes[1] < 24 < 16 * 6.7 < gigabytes[2]
    assert offloaded["devices"][1]["host_bytes"] > full["devices"][1]["host_bytes"]
    monkeypatch.setenv("LOTUS_VERBOSE", "1")
    assert main(["unlearn", "--method", "manu", "--model", str(folder), "--data", str(data), "--dry-run"]) == 0
    assert "0 of 7,063,427,072 parameters train" in capsys.readouterr().out
