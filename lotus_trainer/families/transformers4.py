"""Rewrites of saved files into the forms that transformers 4.45 reads. Version 5 reads those too."""

from pathlib import Path
from typing import Any

from lotus_trainer.files import read_json, write_json


def rewrite_config(folder: Path) -> None:
    """Version 4 would ignore the newer names, and take its defaults without a word."""
    config = read_json(folder / "config.json")
    text = config["text_config"]
    for part in (config, text, config["vision_config"]):
        part["torch_dtype"] = config["dtype"]
    text["tie_word_embeddings"] = config["tie_word_embeddings"]
    if rope := text.pop("rope_parameters", None):
        text["rope_theta"] = rope.pop("rope_theta")
        text["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    write_json(folder / "config.json", config)


def rewrite_processor(folder: Path, processor: Any) -> None:
    """Version 4 keeps the image processor and the chat template in files of their own."""
    settings = read_json(folder / "processor_config.json")
    images = settings.pop("image_processor") | {"processor_class": settings["processor_class"]}
    write_json(folder / "preprocessor_config.json", images)
    write_json(folder / "processor_config.json", settings)
    # Version 5 refuses this file beside several named templates.
    if isinstance(processor.chat_template, str):
        write_json(folder / "chat_template.json", {"chat_template": processor.chat_template})


def rewrite_tokenizer(folder: Path, tokenizer: Any) -> None:
    """Name the one class that takes tokenizer.json as it stands. Llama's own rebuilds it, differently by version."""
    settings = read_json(folder / "tokenizer_config.json") | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": list(tokenizer.model_input_names),
        "padding_side": tokenizer.padding_side,
    }
    write_json(folder / "tokenizer_config.json", settings)
