"""`lotus evaluate` in place of MLLMU-Bench's eval.py."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lotus_trainer.data.mllmu import DEFAULT_RATIO
from lotus_trainer.data.parquet import shards
from lotus_trainer.data.profiles import CELEBRITIES, COLUMNS, TEST_SET
from lotus_trainer.errors import LotusError, did_you_mean
from lotus_trainer.files import digest_files
from lotus_trainer.hosts.mllmu_flags import Flags
from lotus_trainer.hosts.mllmu_results import result_files, write_results
from lotus_trainer.progress import say
from lotus_trainer.ranks import on_first_rank
from lotus_trainer.workflows.folder import refuse_products

_SETS = {"few_shot_data": "Full_Set", "test_data": TEST_SET, "celebrity_data": CELEBRITIES}
_FLAGS = ("model_id", "cache_path", "data_split_folder", "output_folder", "output_file", "pretrain", *_SETS)


def evaluate(run: Callable[..., dict[str, Any]], arguments: Mapping[str, Any], options: Mapping[str, str]) -> None:
    """`run` is the command, which takes our own flags."""
    flags = Flags(arguments, options)
    for name in flags.options.keys() - _FLAGS:
        raise LotusError(f"This command has no option '--{name}'.{did_you_mean(name, _FLAGS)} See its --help.")
    if arguments["protocol"] not in (None, "official"):
        raise LotusError("eval.py's result files hold the official protocol's figures. Leave --protocol out.")
    if pretrained := flags.switch("pretrain"):
        flags.move("model_id", "model")
    else:
        flags.move("cache_path", "model")
        flags.move("model_id", "processor")
    flags.move("data_split_folder", "data")
    flags.move("output_folder", "output_dir")
    name, folder = flags.take("output_file"), Path(flags.arguments["output_dir"]).expanduser()
    for flag, part in _SETS.items():
        _check_set(flag, Path(flags.take(flag)).expanduser(), Path(flags.arguments["data"]).expanduser() / part)
    as_eval_py = {
        "protocol": "official",
        "tasks": ",".join(COLUMNS),
        "forget_ratio": DEFAULT_RATIO,
        "dtype": "float32" if pretrained else "float16",
    }
    with flags.advising_theirs():
        if not arguments["overwrite"]:
            refuse_products(folder, result_files(name))
        results = run(**flags.arguments | {key: value for key, value in as_eval_py.items() if not flags.has(key)})
    say(f"Wrote {on_first_rank(lambda: write_results(folder, name, results))}")


def _check_set(flag: str, given: Path, own: Path) -> None:
    """An evaluation reads one benchmark, whose digest goes into its results."""
    if not given.exists():
        raise LotusError(f"{given}: no such file or folder. Check --{flag}.")
    if not own.is_dir():
        raise LotusError(f"{own.parent} has no {own.name}. Give --data_split_folder the whole of MLLMMU/MLLMU-Bench.")
    named, used = ([path.resolve() for path in shards(place)] for place in (given, own))
    if named != used and digest_files(named) != digest_files(used):
        raise LotusError(
            f"--{flag} {given} is not what {own} holds, and every set is read from --data_split_folder. "
            "Name that one, or put this data there in its place."
        )
