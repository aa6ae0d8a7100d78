"""Checkpoints that a kill or a full disk cannot leave half written."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import Trainer
from trl import SFTTrainer

from lotus_trainer.errors import LotusError
from lotus_trainer.files import PARTIAL, UNFINISHED, flush, remove, write_json, writing
from lotus_trainer.ranks import on_first_rank

_WEIGHTS = "trained.safetensors"
_SIZES = "sizes.json"


def latest_checkpoint(output_dir: str | Path) -> Path | None:
    found = Path(output_dir, UNFINISHED).glob("checkpoint-*")
    return max(found, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


class ResumableTrainer(SFTTrainer):
    """All ranks write into a draft, which gets its name when it is whole. Only then is the one before deleted."""

    def train(self, resume_from_checkpoint: str | Path | bool | None = None, **options: Any) -> Any:
        """`True` resumes from the last checkpoint, or starts afresh if there is none."""
        if resume_from_checkpoint is None:
            resume_from_checkpoint = bool(self.args.resume_from_checkpoint)
        if resume_from_checkpoint is True:
            resume_from_checkpoint = latest_checkpoint(self.args.output_dir)
        if resume_from_checkpoint:
            _check_whole(Path(resume_from_checkpoint))
        return super().train(str(resume_from_checkpoint) if resume_from_checkpoint else None, **options)

    def _get_output_dir(self, trial: Any) -> str:
        return str(Path(self.args.output_dir, UNFINISHED, f"{PARTIAL}checkpoint"))

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        draft = Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}")
        target = draft.parents[1] / draft.name
        try:
            with writing(target):
                draft.mkdir(parents=True, exist_ok=True)
                # TRL's would also write a model card that names the folder.
                Trainer._save_checkpoint(self, model, trial)
        except Exception:
            shutil.rmtree(draft.parent, ignore_errors=True)
            raise
        self.accelerator.wait_for_everyone()
        on_first_rank(lambda: _publish(draft, target))

    def save_trained_weights(self, folder: Path) -> None:
        """DeepSpeed saves them itself, with the optimiser."""
        if not self.is_deepspeed_enabled and self.args.should_save:
            save_file({name: weight.detach() for name, weight in self._trained().items()}, folder / _WEIGHTS)

    @torch.no_grad()
    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        saved = load_file(Path(resume_from_checkpoint, _WEIGHTS))
        for name, weight in self._trained().items():
            weight.copy_(saved[name])

    def _trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}


def _publish(draft: Path, target: Path) -> None:
    with writing(target):
        write_json(draft / _SIZES, _sizes(draft))
        flush(draft)
        remove(target)
        draft.rename(target)
        for other in (draft.parent, *(path for path in target.parent.glob("checkpoint-*") if path != target)):
            remove(other)


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != _SIZES)
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def _check_whole(folder: Path) -> None:
    """A copy can be cut short. Without its optimiser's file, the Trainer would go on with a fresh one."""
    with suppress(OSError, ValueError):
        if json.loads((folder / _SIZES).read_bytes()).items() <= _sizes(folder).items():
            return
    raise LotusError(f"{folder} is not a whole checkpoint. Copy it again, or delete it to start afresh.")
