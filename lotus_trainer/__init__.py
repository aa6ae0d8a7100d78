"""Make a vision-language model forget someone, and check that it did."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `lotus --help` and the plain-torch modules never pay for TRL.
_PUBLIC = {
    "Batch": "training.schedule",
    "LotusConfig": "lotus.config",
    "LotusError": "errors",
    "LotusTrainer": "lotus.trainer",
    "ReferenceDistributions": "training.reference",
    "UnlearnConfig": "training.config",
    "UnlearnTrainer": "training.unlearn",
    "ask": "workflows.ask",
    "cache_clear": "cache",
    "cache_show": "cache",
    "compare": "workflows.compare",
    "cross_entropy": "engine.scorer",
    "data_check": "workflows.data",
    "data_make": "workflows.data",
    "demo": "workflows.demo",
    "dry_run": "workflows.dry_run",
    "evaluate": "workflows.evaluate",
    "finetune": "workflows.train",
    "list_methods": "methods",
    "option": "settings",
    "purge": "workflows.purge",
    "reference_scores": "training.reference",
    "rescore": "workflows.rescore",
    "tune": "workflows.tune",
    "unlearn": "workflows.train",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
