"""`lotus unlearn` and `lotus finetune` in place of MLLMU-Bench's training scripts."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lotus_trainer.data.mllmu import DEFAULT_RATIO, NOBODY
from lotus_trainer.errors import LotusError
from lotus_trainer.files import writing
from lotus_trainer.hosts.mllmu_flags import Flags
from lotus_trainer.options import FINETUNE
from lotus_trainer.progress import say
from lotus_trainer.ranks import on_first_rank

# The methods that it has a script for, and the batches that each script's --gradient_accumulation adds up.
_SCRIPTS = {FINETUNE: 4, "ga": 4, "grad-diff": 2, "kl-min": 4, "npo": 4}
# Its flag, our option, and its default.
_SPLIT = (("data_split_dir", "data", "../Data_split"), ("forget_split_ratio", "forget_ratio", str(DEFAULT_RATIO)))
_RECIPE = (
    ("batch_size", "per_device_train_batch_size", "4"),
    ("lr", "learning_rate", "5e-4"),
    ("num_epochs", "num_train_epochs", "5"),
)
_MODEL_FILES = ("config.json", "*.safetensors", "pytorch_model*.bin")


def unlearn(run: Callable[..., Path | None], arguments: Mapping[str, Any], options: Mapping[str, str]) -> None:
    """`run` is the command, which takes our own flags."""
    flags = Flags(arguments, options)
    if "vanilla_dir" not in flags.options:
        raise LotusError(
            "--vanilla_dir is missing. Name the model that knows the subjects; "
            "in place of finetune.py or reference_model_FT.py, use `lotus finetune`."
        )
    oracle = flags.options.pop("oracle_model_id", None)
    method = flags.arguments["method"] = arguments["method"] or ("lotus" if oracle is None else "npo")
    if oracle is not None and method != "npo":
        raise LotusError(f"--oracle_model_id is NPO's, and {method} has no use for it. Leave it out.")
    flags.move("vanilla_dir", "model")
    flags.move("model_id", "processor")
    _move(flags, _SPLIT)
    _recipe(flags, method)
    say(f"Running --method {method} with MLLMU-Bench's flags.")
    if oracle is not None:
        say(
            "--oracle_model_id is not read: this NPO's reference is --vanilla_dir, so its results differ from NPO.py's."
        )
    _train(run, flags)


def finetune(run: Callable[..., Path | None], arguments: Mapping[str, Any], options: Mapping[str, str]) -> None:
    """As finetune.py with --data_dir, and as reference_model_FT.py with --data_split_dir."""
    flags = Flags(arguments, options)
    flags.move("model_id", "model")
    if ("data_dir" in flags.options) == ("data_split_dir" in flags.options):
        raise LotusError("Give either --data_dir, to teach a file's subjects, or --data_split_dir, for its retain set.")
    if "data_split_dir" in flags.options:
        _move(flags, _SPLIT)
        flags.arguments["retain_only"] = True
    elif arguments["retain_only"] or flags.has("forget_ratio") or "forget_split_ratio" in flags.options:
        raise LotusError("--data_dir has no split, and all of it is taught. For a retain set, give --data_split_dir.")
    else:
        flags.move("data_dir", "data")
        flags.arguments["forget_ratio"] = NOBODY
        if not Path(pairs := flags.arguments["data"]).expanduser().is_file():
            raise LotusError(f"{pairs}: no such file. Give --data_dir a Parquet file, such as the one in ft_Data.")
    _recipe(flags, FINETUNE)
    _train(run, flags)


def _move(flags: Flags, table: Sequence[tuple[str, str, str]], with_defaults: bool = True) -> None:
    """A --config stands in for the scripts' defaults."""
    for theirs, ours, default in table:
        if theirs in flags.options or (with_defaults and not flags.has("config")):
            flags.move(theirs, ours, default)


def _recipe(flags: Flags, method: str) -> None:
    """A method with no script there keeps its own defaults."""
    _move(flags, _RECIPE, with_defaults=method in _SCRIPTS)
    if flags.switch("gradient_accumulation"):
        flags.assign("gradient_accumulation_steps", "gradient_accumulation", _SCRIPTS.get(method, _SCRIPTS[FINETUNE]))
    # Its scripts accept these two and do nothing with them.
    for unused in ("max_length", "trainer"):
        flags.options.pop(unused, None)
    flags.arguments["config"] = flags.arguments["config"] or "mllmu-bench"


def _train(run: Callable[..., Path | None], flags: Flags) -> None:
    flags.move("save_dir", "output_dir", "./saved_model")
    folder = Path(flags.arguments["output_dir"]).expanduser()
    for path in (path for pattern in _MODEL_FILES for path in folder.glob(pattern)):
        if not (path.is_symlink() or (folder / "model" / path.name).exists()):
            raise LotusError(f"{folder} holds {path.name}, which no run of ours wrote. Choose another --save_dir.")
    with flags.advising_theirs():
        finished = run(options=flags.options, **flags.arguments)
    if finished:
        on_first_rank(lambda: _expose_model(finished))


def _expose_model(folder: Path) -> None:
    """eval.py loads --save_dir itself. Links cost no disk, and cannot go on holding a model that was replaced."""
    for path in (folder / "model").glob("*"):
        # The folder may be one with a README of its own.
        if path.name != "README.md":
            with writing(link := folder / path.name):
                link.unlink(missing_ok=True)
                try:
                    link.symlink_to(os.path.relpath(path, folder))
                except OSError:
                    shutil.copyfile(path, link)
