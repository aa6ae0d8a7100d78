"""Unlearning methods by name, from the entry-point group `lotus_trainer.methods`."""

import sys
from importlib import import_module
from importlib.metadata import entry_points
from importlib.resources import files
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError, did_you_mean

GROUP = "lotus_trainer.methods"
PAPERS_METHODS = "lotus,ga,grad-diff,kl-min,npo,manu"
CONFIGS = Path(str(files("benchmark_configs")))
_BASELINES = Path(__file__).parents[1] / "baselines" / "__init__.py"
_BASELINES_ALIAS = "_lotus_trainer_baselines"


def list_methods() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def check_method(name: str) -> None:
    if name not in (known := list_methods()):
        raise LotusError(f"There is no method {name!r}.{did_you_mean(name, known)} The methods are {', '.join(known)}.")


def trainer_class(name: str) -> Any:
    check_method(name)
    entry = entry_points(group=GROUP)[name]
    package, _, module = entry.module.partition(".")
    if package == "baselines" and entry.dist and entry.dist.name == "lotus-trainer":
        return getattr(import_module(f"{_baselines_package()}.{module}"), entry.attr)
    return entry.load()


def _baselines_package() -> str:
    """The name under which our `baselines` imports. A harness's folder of that name is neither run nor displaced."""
    found = find_spec("baselines")
    if found and found.origin and Path(found.origin).resolve() == _BASELINES.resolve():
        return "baselines"
    if _BASELINES_ALIAS not in sys.modules:
        spec: Any = spec_from_file_location(_BASELINES_ALIAS, _BASELINES)
        sys.modules[_BASELINES_ALIAS] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_BASELINES_ALIAS])
    return _BASELINES_ALIAS


def preset(name: str) -> Path | None:
    """The YAML that ships under this name, if any."""
    return next((path for path in CONFIGS.glob("*/*.yaml") if path.stem == name), None)
