"""The export's precision, its files and its model card."""

import json

import pytest
import tiny
import torch
from cases import QUICK, record, weights
from huggingface_hub import ModelCard
from peft import LoraConfig
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.testing import assert_close
from transformers import AutoModelForImageTextToText, AutoProcessor, LlavaForConditionalGeneration

from baselines.ga import GradientAscent
from lotus_trainer import UnlearnConfig, unlearn
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.engine.scorer import cross_entropy
from lotus_trainer.families.llava import Llava


@pytest.fixture
def stored_as(tiny_folders, load, tmp_path):
    def stored_as(dtype):
        Llava().save(*load(tiny_folders["llava"], dtype), tmp_path / "stored")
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


def names_in_transformers_4():
    """The tiny LLaVA's weights, as `save_pretrained` of 4.45.1 names them."""
    tower, language = "vision_tower.vision_model", "language_model.model"
    biased = [f"{tower}.pre_layrnorm", f"{tower}.post_layernorm"]
    biased += [f"multi_modal_projector.linear_{n}" for n in (1, 2)]
    plain = [f"{tower}.embeddings.{kind}_embedding" for kind in ("patch", "position")]
    plain += [f"{language}.embed_tokens", f"{language}.norm", "language_model.lm_head"]
    for layer in (0, 1):
        parts = [f"self_attn.{kind}_proj" for kind in ("q", "k", "v", "out")]
        parts += ["mlp.fc1", "mlp.fc2", "layer_norm1", "layer_norm2"]
        biased += [f"{tower}.encoder.layers.{layer}.{part}" for part in parts]
        parts = [f"self_attn.{kind}_proj" for kind in "qkvo"] + [f"mlp.{kind}_proj" for kind in ("gate", "up", "down")]
        parts += ["input_layernorm", "post_attention_layernorm"]
        plain += [f"{language}.layers.{layer}.{part}" for part in parts]
    weighted = {f"{name}.weight" for name in biased + plain}
    return weighted | {f"{name}.bias" for name in biased} | {f"{tower}.embeddings.class_embedding"}


@pytest.mark.parametrize(("tied", "scaling"), [(False, None), (True, {"rope_type": "linear", "factor": 4.0})])
def test_a_llava_is_exported_as_transformers_4_reads_it(split, load, tmp_path, tied, scaling):
    model, processor = tiny.build("llava")
    model.config.text_config.rope_parameters = {"rope_type": "default", "rope_theta": 50.0} | (scaling or {})
    model.config.tie_word_embeddings, processor.tokenizer.padding_side = tied, "left"
    model = LlavaForConditionalGeneration(model.config).eval()
    args = UnlearnConfig(output_dir=str(tmp_path), bf16=False, **QUICK)
    GradientAscent(model, args, split.forget, split.retain, processor).save_model()
    folder = tmp_path / "model"
    config, images, settings, tokenizer, template = (
        json.loads((folder / f"{name}.json").read_text())
        for name in ("config", "preprocessor_config", "processor_config", "tokenizer_config", "chat_template")
    )

    absent = {"language_model.lm_head.weight"} if tied else set()
    assert set(load_file(folder / "model.safetensors")) == names_in_transformers_4() - absent
    text = config["text_config"]
    assert (config["torch_dtype"], config["image_seq_length"]) == ("float32", 16)
    assert (text["rope_theta"], text["rope_scaling"], text["tie_word_embeddings"]) == (50, scaling, tied)
    assert (images["image_processor_type"], images["size"]) == ("CLIPImageProcessor", {"shortest_edge": 32})
    assert "image_processor" not in settings
    assert (settings["patch_size"], settings["vision_feature_select_strategy"]) == (8, "default")
    assert (tokenizer["tokenizer_class"], tokenizer["padding_side"]) == ("PreTrainedTokenizerFast", "left")
    assert tokenizer["model_input_names"] == ["input_ids", "attention_mask"]
    assert template == {"chat_template": processor.chat_template}

    prompt = {"text": "USER: <image>\nWho is this? ASSISTANT:", "images": split.forget[0].pictures[0].open()}
    inputs = dict(processor(**prompt, return_tensors="pt"))
    raw = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert raw.encode(prompt["text"]).ids == processor.tokenizer.encode(prompt["text"])
    plain = AutoModelForImageTextToText.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    for reloaded, its_processor in (plain, load(folder)):
        assert_close(dict(its_processor(**prompt, return_tensors="pt")), inputs)
        assert_close(reloaded(**inputs).logits, model.eval()(**inputs).logits, atol=1e-4, rtol=1e-4)


def test_the_model_card_names_the_method_and_nothing_private(tiny_folders, family, load, split, tmp_path):
    model, processor = load(tiny_folders[family])
    args = UnlearnConfig(output_dir=str(tmp_path), bf16=False, **QUICK)
    trainer = GradientAscent(model, args, split.forget, split.retain, processor)
    trainer.exporter.method = "ga"
    trainer.save_model()
    card = ModelCard.load(tmp_path / "model/README.md")
    assert "ga" in card.data.tags and "the method `ga`" in card.text
    assert not any(subject.name in card.content for subject in split.subjects)
    for path in (tmp_path / "model").iterdir():
        assert str(tmp_path.parent).encode() not in path.read_bytes(), path.name
