"""A model on disk: checked first, and loaded only when all else is known to be in order."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.families.base import Family
from lotus_trainer.families.registry import family_of
from lotus_trainer.families.sharding import unsharded
from lotus_trainer.files import digest_files
from lotus_trainer.hub import locate

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Checkpoint:
    """Whole weights, and the PEFT adapters to merge into them, innermost first."""

    folder: Path
    family: Family
    stored_dtype: str
    adapters: tuple[Path, ...] = ()

    @classmethod
    def find(cls, source: str | Path) -> "Checkpoint":
        """`source` is a model, a PEFT adapter or a run's folder. An unsupported one is refused before any download."""
        folder = locate(source, "model", _SMALL_FILES)
        if (folder / "model" / "config.json").is_file():
            return cls.find(folder / "model")
        if (folder / "adapter_config.json").is_file():
            base_name = _read_json(folder / "adapter_config.json").get("base_model_name_or_path")
            if not base_name or Path(base_name).resolve() == folder.resolve():
                raise LotusError(f"{folder / 'adapter_config.json'}: set base_model_name_or_path to the base model.")
            base = cls.find(base_name)
            return cls(base.folder, base.family, base.stored_dtype, (*base.adapters, _with_weights(source)))
        if not (folder / "config.json").is_file():
            raise LotusError(f"{source} has no config.json. Name a model's folder, a PEFT adapter or a finished run.")
        config = _read_json(folder / "config.json")
        family = family_of(config.get("model_type", ""), source)
        return cls(_with_weights(source), family, config.get("dtype") or config.get("torch_dtype") or "float32")

    def digest(self) -> str:
        return digest_files(path for folder in (self.folder, *self.adapters) for path in folder.glob("*.safetensors"))

    def dtype(self, requested: str, device: torch.device) -> torch.dtype:
        """With "auto", fp32 weights stay fp32, because rounding them could undo an earlier unlearning."""
        if requested == "auto":
            requested = "bfloat16" if self.stored_dtype != "float32" and has_fast_bf16(device) else "float32"
        return getattr(torch, requested)

    def load_processor(self, split_images: bool | None = None) -> Any:
        from transformers import AutoProcessor

        with_processor = [f for f in (self.folder, *self.adapters) if any(f.glob("*processor_config.json"))]
        advice = "Save the base model's processor into that folder with `processor.save_pretrained`."
        if not with_processor:
            raise LotusError(f"{self.folder} has no processor files. {advice}")
        try:
            processor = AutoProcessor.from_pretrained(with_processor[-1], trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise LotusError(f"{with_processor[-1]}: no processor loads ({first_line(error)}). {advice}") from None
        if not processor.chat_template:
            raise LotusError(f"{with_processor[-1]} has no chat template. {advice}")
        self.family.prepare_processor(processor, split_images)
        return processor

    def load_model(self, dtype: torch.dtype, device: torch.device) -> Any:
        """The whole model, unsharded even under ZeRO-3, with its adapters merged."""
        from transformers import AutoModelForImageTextToText

        # On a CPU, SDPA's masked backward pass takes as long as all of a small model's linear layers.
        text_attention = "eager" if device.type == "cpu" else "sdpa"
        try:
            with unsharded():
                model, report = AutoModelForImageTextToText.from_pretrained(
                    self.folder,
                    dtype=dtype,
                    attn_implementation={"": "sdpa", "vision_config": "sdpa", "text_config": text_attention},
                    use_safetensors=True,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
        except (OSError, SafetensorError, RuntimeError) as error:
            raise LotusError(f"{self.folder}: the weights do not load ({first_line(error)}). Copy it again.") from None
        for kind in ("missing", "unexpected"):
            if keys := sorted(report[f"{kind}_keys"]):
                raise LotusError(
                    f"{self.folder} has {len(keys)} {kind} weights, such as {keys[0]}. Use a whole checkpoint."
                )
        for adapter in self.adapters:
            from peft import PeftModel

            model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
        return model.to(device).eval()


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise LotusError(f"{path} is not a JSON object ({first_line(error)}). Copy the file again.") from None


def _with_weights(source: str | Path) -> Path:
    folder = locate(source, "model", [*_SMALL_FILES, "*.safetensors"])
    if not any(folder.glob("*.safetensors")):
        raise LotusError(f"{source} has no .safetensors weights, and pickles are not loaded. Save it as safetensors.")
    return folder
