"""A run's folder: choosing it, keeping other runs out of it, and knowing an unfinished run of one's own."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lotus_trainer.errors import LotusError
from lotus_trainer.files import UNFINISHED, remove, staged, sweep, write_json
from lotus_trainer.workflows.migration import with_later_options

_SETTINGS = Path(UNFINISHED, "settings.json")


def choose_folder(output_dir: str | Path | None, name: str, products: Sequence[str], overwrite: bool) -> Path:
    """The folder to write `products` to. By default it is the first of runs/NAME, runs/NAME-2, ... without them."""

    def free(folder: Path) -> bool:
        # An unfinished run may have been killed between two of its products. `begin` decides about it.
        unfinished = "run.json" in products and (folder / _SETTINGS).is_file()
        return overwrite or unfinished or not any((folder / product).exists() for product in products)

    if output_dir is None:
        return next(filter(free, (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))))
    if not free(folder := Path(output_dir).expanduser()):
        refuse_products(folder, products)
    return folder


def refuse_products(folder: Path, products: Sequence[str]) -> None:
    if found := [product for product in products if (folder / product).exists()]:
        raise LotusError(f"{folder} already holds {found[0]}. Choose another --output-dir, or add --overwrite.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and hold it. The system lets go of the lock when its process dies, however it dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # One lock for the process, so that the demo can hold a folder while its own steps write there.
        held = FileLock(folder.resolve() / ".lock", is_singleton=True).acquire(blocking=False)
    except Timeout:
        raise LotusError(f"Another run is using {folder}. Wait for it, or choose another --output-dir.") from None
    except OSError as error:
        raise LotusError(f"Cannot write to {folder} ({error.strerror}). Choose another --output-dir.") from None
    with held:
        sweep(folder)
        yield


def begin(folder: Path, settings: Mapping[str, Any], products: Sequence[str], overwrite: bool) -> None:
    """Keep the folder's checkpoint if it was made with these settings, and otherwise start clean. Hold the lock."""
    work, settings = folder / UNFINISHED, json.loads(json.dumps(settings, default=str))
    if (folder / _SETTINGS).is_file():
        before = with_later_options(json.loads((folder / _SETTINGS).read_bytes()), settings)
        # An option that a later release added is unset in an older run.
        if not (changed := [key for key in (*settings, *before) if before.get(key) != settings.get(key)]):
            sweep(work)
            return
        if not overwrite and any(work.glob("checkpoint-*")):
            name = changed[0]
            raise LotusError(
                f"{folder} holds an unfinished run whose {name} was {before.get(name)!r}, not {settings.get(name)!r}. "
                "Repeat its command to resume it, choose another --output-dir, or add --overwrite."
            )
    elif work.exists():
        raise LotusError(f"{work} was not made by this command. Move it, or choose another --output-dir.")
    if not overwrite:
        refuse_products(folder, products)
    with staged(work) as draft:
        write_json(draft / _SETTINGS.name, settings)


def end(folder: Path) -> None:
    """Checkpoints hold the update apart from the model, so none outlives its run."""
    remove(folder / UNFINISHED)
