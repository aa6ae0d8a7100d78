"""The export's precision."""

import pytest
import torch
from cases import QUICK, record, weights
from peft import LoraConfig
from torch.testing import assert_close
from transformers import AutoModelForImageTextToText

from baselines.ga import GradientAscent
from lotus_trainer import UnlearnConfig, unlearn
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.engine.scorer import cross_entropy


@pytest.fixture
def stored_as(tiny_folders, load, tmp_path):
    def stored_as(dtype):
        for part in load(tiny_folders["llava"], dtype):
            part.save_pretrained(tmp_path / "stored")
        return tmp_path / "stored"

    return stored_as


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize(
    ("stored", "rate", "exported"),
    [
        (torch.bfloat16, 1e-5, torch.float32),
        (torch.bfloat16, 2e-2, torch.bfloat16),
        (torch.float16, 2e-2, torch.float16),
    ],
)
@torch.no_grad()
def test_16_bits_are_kept_only_if_the_unlearning_is(
    stored_as, data, split, load, tmp_path, tuning, stored, rate, exported
):
    model, options = stored_as(stored), QUICK | {"max_steps": 6, "tuning": tuning, "learning_rate": rate}
    with torch.enable_grad():
        folder = unlearn("ga", model, data, tmp_path / "run", dtype="bfloat16", **options)
    assert AutoModelForImageTextToText.from_pretrained(folder / "model").dtype == exported
    assert {weight.dtype for weight in weights(folder / "model").values()} == {exported}
    assert record(folder)["exported"]["dtype"] == str(exported).removeprefix("torch.")
    before, after = (
        cross_entropy(PlainScorer(*load(f)).score(examples_of(split.forget)[::9])) for f in (model, folder)
    )
    assert after > before + 1e-4


@pytest.mark.parametrize("stored", [torch.float32, torch.float16])
@pytest.mark.parametrize(("method", "tuning"), [("ga", "lora"), ("ga", "full"), ("manu", "lora")])
def test_computing_in_bf16_costs_the_stored_weights_no_digit(stored_as, data, tmp_path, stored, method, tuning):
    before = weights(model := stored_as(stored))
    after = weights(
        unlearn(method, model, data, tmp_path / "run", dtype="bfloat16", learning_rate=1e-7, tuning=tuning, **QUICK)
        / "model"
    )
    for name, weight in before.items():
        kept = after[name] != 0 if method == "manu" else slice(None)
        assert_close(after[name][kept].float(), weight[kept].float(), atol=1e-6, rtol=0)
    assert any((after[name].float() != before[name].float()).any() for name in before)


def test_any_adapter_that_peft_can_merge_is_exported(tiny_folders, load, split, tmp_path):
    model, processor = load(tiny_folders["llava"])
    adapter = LoraConfig(target_modules=["down_proj"], use_dora=True, modules_to_save=["language_model.norm"])
    args = UnlearnConfig(output_dir=str(tmp_path), bf16=False, learning_rate=1e-2, **QUICK)
    trainer = GradientAscent(model, args, split.forget, split.retain, processor, peft_config=adapter)
    trainer.train()
    trainer.save_model()
    examples = examples_of(split.forget)[::30]
    trained, exported = trainer.engine.score(examples), PlainScorer(*load(tmp_path / "model")).score(examples)
    assert_close([one.logprobs for one in exported], [one.logprobs for one in trained], atol=1e-4, rtol=1e-4)
