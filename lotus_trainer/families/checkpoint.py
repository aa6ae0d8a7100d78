"""A model on disk: checked first, and loaded only when all else is known to be in order."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.families.base import Family
from lotus_trainer.families.registry import family_of
from lotus_trainer.families.sharding import unsharded
from lotus_trainer.files import digest_files, read_json
from lotus_trainer.hub import locate

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]


def has_fast_bf16(device: torch.device) -> bool:
    """The meta device stands for a GPU that is not at hand."""
    if device.type == "meta":
        return True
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
    borrowed_processor: Path | None = None

    @classmethod
    def find(cls, source: str | Path, processor: str | Path | None = None, download: bool = True) -> "Checkpoint":
        """`source` is a model, a PEFT adapter or a run's folder. An unsupported one is refused before any download."""
        if processor:
            return replace(
                cls.find(source, download=download), borrowed_processor=locate(processor, "model", _SMALL_FILES)
            )
        folder = locate(source, "model", _SMALL_FILES)
        if (folder / "model" / "config.json").is_file():
            return cls.find(folder / "model")
        if (folder / "adapter_config.json").is_file():
            _require_weights(source, download)
            base_name = read_json(folder / "adapter_config.json").get("base_model_name_or_path")
            if not base_name or Path(base_name).resolve() == folder.resolve():
                raise LotusError(f"{folder / 'adapter_config.json'}: set base_model_name_or_path to the base model.")
            base = cls.find(base_name, download=download)
            return cls(base.folder, base.family, base.stored_dtype, (*base.adapters, folder))
        if not (folder / "config.json").is_file():
            raise LotusError(f"{source} has no config.json. Name a model's folder, a PEFT adapter or a finished run.")
        config = read_json(folder / "config.json")
        family = family_of(config.get("model_type", ""), source)
        _require_weights(source, download)
        return cls(folder, family, config.get("dtype") or config.get("torch_dtype") or "float32")

    def digest(self) -> str:
        return digest_files(path for folder in (self.folder, *self.adapters) for path in folder.glob("*.safetensors"))

    def dtype(self, requested: str, device: torch.device) -> torch.dtype:
        """With "auto", no weight is rounded: that could undo an earlier unlearning, or a merged adapter."""
        if requested != "auto":
            return getattr(torch, requested)
        exact = self.stored_dtype == "bfloat16" and not self.adapters
        return torch.bfloat16 if exact and has_fast_bf16(device) else torch.float32

    def config(self) -> Any:
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(self.folder, trust_remote_code=False)

    def load_processor(self, split_images: bool | None = None) -> Any:
        from transformers import AutoProcessor

        folders = [self.borrowed_processor] if self.borrowed_processor else [self.folder, *self.adapters]
        with_processor = [folder for folder in folders if any(folder.glob("*processor_config.json"))]
        advice = "Name the base model with --processor, such as llava-hf/llava-1.5-7b-hf."
        if not with_processor:
            raise LotusError(f"{folders[0]} has no processor files. {advice}")
        try:
            processor = AutoProcessor.from_pretrained(with_processor[-1], trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise LotusError(f"{with_processor[-1]}: no processor loads ({first_line(error)}). {advice}") from None
        if not processor.chat_template:
            raise LotusError(f"{with_processor[-1]} has no chat template. {advice}")
        self.family.prepare_processor(processor, self.config(), split_images)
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
                    dtype=torch.float32 if self.adapters else dtype,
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

            try:
                model = PeftModel.from_pretrained(model, adapter, strict_adapter_check="error").merge_and_unload()
            except (OSError, SafetensorError, RuntimeError, ValueError) as error:
                raise LotusError(
                    f"The adapter in {adapter} does not fit {self.folder} ({first_line(error)[:200]}). "
                    "Check its base_model_name_or_path."
                ) from None
        if self.adapters:
            # Buffers, such as the rotary frequencies, stay in fp32.
            for parameter in model.parameters():
                parameter.data = parameter.data.to(dtype)
        return model.to(device).eval()


def _require_weights(source: str | Path, download: bool) -> None:
    if not download and not Path(source).expanduser().is_dir():
        return
    folder = locate(source, "model", [*_SMALL_FILES, "*.safetensors"])
    if not any(folder.glob("*.safetensors")):
        raise LotusError(f"{source} has no .safetensors weights, and pickles are not loaded. Save it as safetensors.")
