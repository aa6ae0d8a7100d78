"""A run's folder, and the record of what went into it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from time import perf_counter

from lotus_trainer.errors import LotusError

_LIBRARIES = ("lotus-trainer", "torch", "transformers", "trl", "peft", "accelerate", "deepspeed", "POT")


def choose_folder(output_dir: str | Path | None, name: str, products: Sequence[str], overwrite: bool) -> Path:
    """The folder to write `products` to. By default it is the first of runs/NAME, runs/NAME-2, ... without them."""
    if output_dir is None:
        candidates = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
        folder = next(f for f in candidates if overwrite or not any((f / product).exists() for product in products))
    else:
        folder = Path(output_dir).expanduser()
    if not overwrite and (found := [product for product in products if (folder / product).exists()]):
        raise LotusError(f"{folder} already holds {found[0]}. Choose another --output-dir, or add --overwrite.")
    return folder


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LotusError(f"Cannot make the folder {folder} ({error.strerror}). Choose another --output-dir.") from None


def library_versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    return versions


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds[stage] = round(perf_counter() - start, 2)
