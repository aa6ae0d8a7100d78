"""Run a host's own training script, with LOTUS among its trainers and our YAML on its config path."""

import os
import runpy
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError


def run_host(script: Path, arguments: Sequence[str]) -> None:
    """As `python script arguments`. It takes this process over: its import path and its arguments."""
    if not (script.is_file() and (script.parent / "trainer" / "unlearn" / "base.py").is_file()):
        raise LotusError(f"{script} is not the src/train.py of OpenUnlearning or Open-MMUnlearning. Name that file.")
    script = script.resolve()
    sys.path.insert(0, str(script.parent))
    try:
        _register(rate_given=any(word.lstrip("+").startswith("trainer.args.learning_rate=") for word in arguments))
    except ModuleNotFoundError as error:
        raise LotusError(
            f"{error.name} is not installed. Run this in the host's environment, set up as docs/harnesses.md says."
        ) from None
    from hydra.errors import CompactHydraException

    # Otherwise Hydra prints a traceback for every error, ours too, and exits.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    sys.argv = [str(script), *arguments]
    try:
        runpy.run_path(str(script), run_name="__main__")
    except CompactHydraException as error:
        raise LotusError(" ".join(str(error).split("\n")[:2]).strip()) from None


def _register(rate_given: bool) -> None:
    from hydra.core.plugins import Plugins
    from hydra.plugins.search_path_plugin import SearchPathPlugin

    from lotus_trainer.hosts.settings import CONFIGS
    from lotus_trainer.hosts.trainer import LotusInHost

    # A plugin leaves Hydra's one --config-dir to the user.
    class LotusConfigs(SearchPathPlugin):
        def manipulate_search_path(self, search_path: Any) -> None:
            search_path.append(provider="lotus-trainer", path=f"file://{CONFIGS}")

    Plugins.instance().register(LotusConfigs)
    base = import_module("trainer.unlearn.base").UnlearnTrainer
    import_module("trainer").TRAINER_REGISTRY["LOTUS"] = type(
        "LOTUS", (LotusInHost, base), {"chooses_rate": not rate_given}
    )
