from pathlib import Path
from typing import Any

from lotus_trainer.hosts import mllmu_flags
from lotus_trainer.methods import check_method, trainer_class


def register(commands: Any) -> None:
    parser = commands.add_parser("unlearn", help="make a model forget the data's forget set")
    named = ["lotus"]

    def remembered(name: str) -> str:
        """So that a --help after it lists this method's options."""
        check_method(name)
        named.append(name)
        return name

    parser.flag("method", "one of `lotus list` (default: lotus)", type=remembered, metavar="NAME")
    parser.model_and_data("the demo's vanilla model")
    parser.output("METHOD")
    parser.training(lambda: _options(named[-1]))
    parser.epilog = mllmu_flags.HELP.format("GA.py, GA_Difference.py, KL_Min.py and NPO.py")
    parser.set_defaults(run=run)


def _options(method: str) -> tuple[Any, dict[str, Any]]:
    from lotus_trainer.options import resolve

    config_class = trainer_class(method).config_class
    return config_class, resolve(config_class, method, None, {})


def run(options: dict[str, Any], **arguments: Any) -> None:
    if mllmu_flags.are_given(options):
        from lotus_trainer.hosts import mllmu_training

        mllmu_training.unlearn(_unlearn, arguments, options)
    else:
        _unlearn(arguments.pop("method") or "lotus", options, **arguments)


def _unlearn(method: str, options: dict[str, Any], dry_run: bool, **arguments: Any) -> Path | None:
    from lotus_trainer.training.launch import is_first_rank
    from lotus_trainer.workflows.train import unlearn

    if dry_run:
        from lotus_trainer.cli.estimate import print_estimate

        print_estimate(method, **arguments, **options)
        return None
    folder = unlearn(method, **arguments, **options)
    if is_first_rank():
        print(f"Wrote {folder / 'model'}. Check it with `lotus evaluate` before you rely on it.")
    return folder
