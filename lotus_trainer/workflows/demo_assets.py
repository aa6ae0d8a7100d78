"""The demo benchmark and its vanilla model, made once and kept in the cache."""

import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

from filelock import FileLock

import lotus_trainer.data.demo
from lotus_trainer.cache import cache_folder
from lotus_trainer.data.finding import DataName
from lotus_trainer.errors import LotusError
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.files import digest, digest_files
from lotus_trainer.training.launch import single_process_environment
from lotus_trainer.workflows.data import data_make
from lotus_trainer.workflows.lineage import TAUGHT, Lineage, absolute

BASE_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Membership is measured against these people, and with ten its interval is too wide to tell methods apart.
_UNSEEN = 30
# A vanilla that had lost its general knowledge could not show who keeps it. Those rows take half an epoch.
_FLAGS = ("--keep-general", "true", "--num-train-epochs", "4.5")


def inputs_or_demo(model: str | Path | None, named: DataName, new_request: bool = True) -> tuple[str | Path, DataName]:
    """With neither, the demo's. A model from one of our runs brings that run's data and split."""
    if not model:
        if named.data:
            raise LotusError("--data is given without --model. Name the model that knows this data's subjects.")
        return demo_vanilla(), replace(named, data=demo_data())
    own = lineage.data if (lineage := Lineage.of(model)) else DataName()
    if new_request and lineage and lineage.method not in TAUGHT:
        # The last request's list would hide whom the table marks now.
        own = replace(own, forget=None)
    if own.data and absolute(named.data or own.data) == own.data:
        return model, own if named.forget_ratio is None and named.forget is None else replace(named, data=own.data)
    if not named.data:
        raise LotusError("--model is given without --data. Name the data that holds the people to forget.")
    return model, named


def demo_data(seed: int = 0) -> Path:
    # The seed and the generator's source are all that the data is made from.
    generator = digest_files(Path(lotus_trainer.data.demo.__file__).parent.glob("*.py"))
    folder = cache_folder("demo") / f"data-{seed}-{generator[:16]}"
    with FileLock(f"{folder}.lock"):
        return folder if folder.is_dir() else data_make(folder, seed, unseen=_UNSEEN)


def demo_vanilla(seed: int = 0) -> Path:
    """The run that taught the base model the demo's people. One rank makes it, alone, while the others wait."""
    from lotus_trainer.training.config import FinetuneConfig
    from lotus_trainer.training.general import general_questions

    data = demo_data(seed)
    recipe = [(field.name, field.default) for field in fields(FinetuneConfig) if isinstance(field.default, int | float)]
    inputs = digest_files(data.glob("ft_Data/*")), Checkpoint.find(BASE_MODEL).digest(), general_questions()
    key = digest(*inputs, recipe, _FLAGS)
    folder = cache_folder("demo") / f"vanilla-{seed}-{key[:16]}"
    with FileLock(f"{folder}.lock"):
        if not (folder / "run.json").is_file():
            print(f"Teaching {BASE_MODEL} the demo's people. This is done once.", file=sys.stderr)
            command = ["finetune", "--model", BASE_MODEL, "--data", str(data), "--output-dir", str(folder)]
            done = subprocess.run(
                [sys.executable, "-m", "lotus_trainer", *command, *_FLAGS, "--overwrite"],
                env=single_process_environment(),
                stdout=subprocess.DEVNULL,
            )
            if done.returncode:
                raise LotusError("The demo's vanilla model could not be made. The cause is above.")
    return folder
