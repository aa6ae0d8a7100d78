from importlib import import_module
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("finetune", help="teach a model the data's subjects, which makes the vanilla model")
    parser.model_and_data("SmolVLM-256M-Instruct")
    parser.output("vanilla")
    parser.flag(
        "retain-only", "leave the forget set out: the model that perfect unlearning equals", action="store_true"
    )
    parser.training(lambda: (import_module("lotus_trainer.training.config").FinetuneConfig, {}))
    parser.set_defaults(run=run)


def run(options: dict[str, Any], dry_run: bool, **arguments: Any) -> None:
    from lotus_trainer.training.launch import is_first_rank
    from lotus_trainer.workflows.train import finetune

    if dry_run:
        from lotus_trainer.cli.estimate import print_estimate

        print_estimate("retrained" if arguments.pop("retain_only") else "vanilla", **arguments, **options)
        return
    folder = finetune(**arguments, **options)
    if is_first_rank():
        print(f"Wrote {folder / 'model'}")
