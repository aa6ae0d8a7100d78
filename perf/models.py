"""SmolVLM, and random models of LLaVA-1.5's and Qwen2-VL's shapes, which need no download."""

import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from lotus_trainer.families.checkpoint import Checkpoint, has_fast_bf16
from perf.data import FACTS, WORDS

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_TOKEN = r"\w+|[^\w\s]|\n"


@dataclass(frozen=True)
class Stack:
    width: int
    mlp: int
    layers: int
    heads: int


@dataclass(frozen=True)
class Shape:
    family: str
    language: Stack
    key_heads: int
    vocabulary: int
    tower: Stack
    # The longest side at which the tower sees a portrait.
    pixels: int


# The narrow ones keep the real token counts, and the tower's and the head's shares of a forward pass's FLOPs.
SHAPES = {
    "llava-7b": Shape("llava", Stack(4096, 11008, 32, 32), 32, 32064, Stack(1024, 4096, 24, 16), 336),
    "qwen-7b": Shape("qwen", Stack(3584, 18944, 28, 28), 4, 152064, Stack(1280, 5120, 32, 16), 1036),
    "llava-narrow": Shape("llava", Stack(512, 1376, 4, 4), 4, 512, Stack(96, 384, 2, 2), 336),
    "qwen-narrow": Shape("qwen", Stack(512, 2704, 2, 4), 1, 1536, Stack(128, 512, 1, 2), 1036),
    "llava-tiny": Shape("llava", Stack(64, 128, 2, 2), 2, 512, Stack(32, 64, 2, 2), 56),
    "qwen-tiny": Shape("qwen", Stack(64, 128, 2, 2), 1, 512, Stack(32, 64, 1, 2), 112),
}


def build(name: str, device: torch.device) -> tuple[Any, Any]:
    """A model and its processor: in bf16 where the hardware has it, and the tiny ones in fp32 on a CPU."""
    exact = not has_fast_bf16(device) or (name.endswith("tiny") and device.type == "cpu")
    dtype = torch.float32 if exact else torch.bfloat16
    if name == "smolvlm":
        checkpoint = Checkpoint.find(SMOLVLM)
        return checkpoint.load_model(dtype, device), checkpoint.load_processor(split_images=False)
    shape = SHAPES[name]
    config, processor = {"llava": _llava, "qwen": _qwen}[shape.family](shape)
    torch.manual_seed(0)
    # As `Checkpoint` loads a model. On a CPU in bf16, this makes the references faster than SDPA would.
    attention = {"": "sdpa", "vision_config": "sdpa", "text_config": "eager" if device.type == "cpu" else "sdpa"}
    with device:
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=dtype, attn_implementation=attention)
    # No special token ever wins, so an answer runs to its limit on both sides.
    model.get_output_embeddings().weight.data[list(processor.tokenizer.added_tokens_decoder)] = 0
    return model.eval(), processor


def twin(model: Any) -> Any:
    """Modules and a config of its own around the same weights, so that each side can add adapters."""
    return deepcopy(model, {id(weight): weight for weight in model.parameters()})


def _llava(shape: Shape) -> tuple[Any, Any]:
    tokenizer, side, tower = _tokenizer(shape, "</s>", ["<image>"]), shape.pixels, shape.tower
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": side}, crop_size={"height": side, "width": side}),
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("{{ m.role | upper }}: ", "<image>\n", " ", "ASSISTANT:"),
    )
    vision = hf.CLIPVisionConfig(**_sizes(tower), image_size=side, patch_size=14)
    text = hf.LlamaConfig(**_language(shape, tokenizer), max_position_embeddings=4096)
    return hf.LlavaConfig(vision_config=vision, text_config=text, image_token_index=processor.image_token_id), processor


def _qwen(shape: Shape) -> tuple[Any, Any]:
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    tokenizer, tower = _tokenizer(shape, "<|im_end|>", ["<|im_start|>", *marks]), shape.tower
    processor = hf.Qwen2VLProcessor(
        hf.Qwen2VLImageProcessor(min_pixels=56**2, max_pixels=shape.pixels**2),
        tokenizer,
        hf.Qwen2VLVideoProcessor(),
        chat_template=_template(
            "<|im_start|>{{ m.role + '\n' }}", "".join(marks[:3]), "<|im_end|>\n", "<|im_start|>assistant\n"
        ),
    )
    eighth = shape.language.width // shape.language.heads // 16
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [2 * eighth, 3 * eighth, 3 * eighth]}
    start, image, end, video = tokenizer.convert_tokens_to_ids(marks)
    config = hf.Qwen2VLConfig(
        vision_config={
            "depth": tower.layers,
            "embed_dim": tower.width,
            "mlp_ratio": tower.mlp // tower.width,
            "num_heads": tower.heads,
            "hidden_size": shape.language.width,
        },
        text_config=_language(shape, tokenizer) | {"rope_parameters": rope, "max_position_embeddings": 32768},
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    return config, processor


def _sizes(stack: Stack) -> dict[str, Any]:
    return {
        "hidden_size": stack.width,
        "intermediate_size": stack.mlp,
        "num_hidden_layers": stack.layers,
        "num_attention_heads": stack.heads,
    }


def _language(shape: Shape, tokenizer: Any) -> dict[str, Any]:
    return _sizes(shape.language) | {
        "num_key_value_heads": shape.key_heads,
        "vocab_size": shape.vocabulary,
        # Larger weights would magnify rounding, and smaller ones would hide a wrong context.
        "initializer_range": shape.language.width**-0.5,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    }


def _tokenizer(shape: Shape, end: str, marks: list[str]) -> Any:
    """One token for each word, sign or line break. The words of instructions share the unknown token."""
    text = " ".join([*(q + a for q, a, _ in FACTS), *(word.title() for word in WORDS), "A B C D : \n"])
    known = ["<pad>", end, *marks, "unknown", *dict.fromkeys(re.findall(_TOKEN, text))]
    words = known + [f"w{number}w" for number in range(shape.vocabulary - len(known))]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="unknown"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), "removed", invert=True)
    core.add_special_tokens(["<pad>", end, *marks])
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", eos_token=end)


def _template(opening: str, image: str, ending: str, reply: str) -> str:
    content = "{% for p in m.content %}{{ p.text if p.type == 'text' else " + repr(image) + " }}{% endfor %}"
    turns = "{% for m in messages %}" + opening + content + "{{ " + repr(ending) + " }}{% endfor %}"
    return turns + "{% if add_generation_prompt %}{{ " + repr(reply) + " }}{% endif %}"
