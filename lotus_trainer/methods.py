"""Unlearning methods by name, from the entry-point group `lotus_trainer.methods`."""

from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError, did_you_mean

GROUP = "lotus_trainer.methods"
PAPERS_METHODS = "lotus,ga,grad-diff,kl-min,npo,manu"
CONFIGS = Path(str(files("benchmark_configs")))


def list_methods() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def check_method(name: str) -> None:
    if name not in (known := list_methods()):
        raise LotusError(f"There is no method {name!r}.{did_you_mean(name, known)} The methods are {', '.join(known)}.")


def trainer_class(name: str) -> Any:
    check_method(name)
    return entry_points(group=GROUP)[name].load()


def preset(name: str) -> Path | None:
    """The YAML that ships under this name, if any."""
    return next((path for path in CONFIGS.glob("*/*.yaml") if path.stem == name), None)
