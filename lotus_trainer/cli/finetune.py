from importlib import import_module
from pathlib import Path
from typing import Any

from lotus_trainer.hosts import mllmu_flags


def register(commands: Any) -> None:
    parser = commands.add_parser("finetune", help="teach a model the data's subjects, which makes the vanilla model")
    parser.model_and_data("SmolVLM-256M-Instruct")
    parser.output("vanilla")
    parser.flag(
        "retain-only", "leave the forget set out: the model that perfect unlearning equals", action="store_true"
    )
    parser.training(lambda: (import_module("lotus_trainer.training.config").FinetuneConfig, {}))
    parser.epilog = mllmu_flags.HELP.format("finetune.py and reference_model_FT.py")
    parser.set_defaults(run=run)


def run(options: dict[str, Any], **arguments: Any) -> None:
    if mllmu_flags.are_given(options):
        from lotus_trainer.hosts import mllmu_training

        mllmu_training.finetune(_finetune, arguments, options)
    else:
        _finetune(options=options, **arguments)


def _finetune(options: dict[str, Any], dry_run: bool, **arguments: Any) -> Path | None:
    from lotus_trainer.training.launch import is_first_rank
    from lotus_trainer.workflows.train import finetune

    if dry_run:
        from lotus_trainer.cli.estimate import print_estimate

        print_estimate("retrained" if arguments.pop("retain_only") else "vanilla", **arguments, **options)
        return None
    folder = finetune(**arguments, **options)
    if is_first_rank():
        print(f"Wrote {folder / 'model'}")
    return folder
