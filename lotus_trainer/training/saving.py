"""`save_model` into a folder that may hold the user's own files."""

from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError
from lotus_trainer.files import PARTIAL, remove
from lotus_trainer.ranks import on_first_rank
from lotus_trainer.training.export import Exporter


def save_model(exporter: Exporter, model: Any, args: Any, output_dir: str | Path | None) -> None:
    folder = Path(output_dir).expanduser() if output_dir else Path(args.output_dir) / "model"
    if not on_first_rank(lambda: _occupied(folder)):
        exporter.write(model, folder)
        return
    exporter.write(model, draft := folder / f"{PARTIAL}model")
    on_first_rank(lambda: _move_in(draft, folder))


def _occupied(folder: Path) -> bool:
    if folder.is_file() or (folder / "adapter_config.json").exists():
        raise LotusError(
            f"{folder} is a file, or holds an adapter that would load in place of the model. Name another."
        )
    return folder.is_dir()


def _move_in(draft: Path, folder: Path) -> None:
    """config.json goes first and comes last, so that a mix of two models never loads."""
    held_model = (folder / "config.json").is_file()
    for old in (folder / "config.json", *folder.glob("model*.safetensors*")) if held_model else ():
        remove(old)
    for new in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):
        if held_model or new.name != "README.md" or not (folder / new.name).exists():
            new.replace(folder / new.name)
    remove(draft)
