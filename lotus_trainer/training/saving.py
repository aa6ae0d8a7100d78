"""`save_model` into a folder that may hold the user's own files."""

import re
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError
from lotus_trainer.files import PARTIAL, UNFINISHED, read_json, remove, run_record
from lotus_trainer.ranks import on_first_rank
from lotus_trainer.training.export import Exporter

_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")


def save_model(exporter: Exporter, model: Any, args: Any, output_dir: str | Path | None) -> None:
    folder = Path(output_dir).expanduser() if output_dir else Path(args.output_dir) / "model"
    if not on_first_rank(lambda: _occupied(folder)):
        exporter.write(model, folder)
        return
    exporter.write(model, draft := folder / f"{PARTIAL}model")
    on_first_rank(lambda: _move_in(draft, folder))


def _occupied(folder: Path) -> bool:
    run = (record := run_record(folder)).parent
    if record.exists() and run.name != UNFINISHED:
        raise LotusError(f"{run} is a command's run, whose record would not fit this model. Name another folder.")
    # Other weights would load in place of these, or be published with them.
    for other in (path for pattern in ("adapter_config.json", "pytorch_model*.bin") for path in folder.glob(pattern)):
        raise LotusError(f"{folder} holds another model's {other.name}. Name another folder.")
    if folder.is_file() or (
        (folder / "config.json").exists() and "model_type" not in read_json(folder / "config.json")
    ):
        raise LotusError(f"{folder} is a file, or holds a config.json that is no model's. Name another folder.")
    return folder.is_dir()


def _move_in(draft: Path, folder: Path) -> None:
    """config.json goes first and comes last, so that a mix of two models never loads."""
    remove(folder / "config.json")
    for old in [path for path in folder.iterdir() if _WEIGHTS.fullmatch(path.name)]:
        remove(old)
    card = folder / "README.md"
    if card.is_file() and b"- lotus-trainer" not in card.read_bytes():
        remove(draft / card.name)
    for new in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):
        new.replace(folder / new.name)
    remove(draft)
