from typing import Any

from lotus_trainer.methods import check_method, trainer_class


def register(commands: Any) -> None:
    parser = commands.add_parser("unlearn", help="make a model forget the data's forget set")
    parser.flag("method", "one of `lotus list` (default: lotus)", default="lotus", metavar="NAME")
    parser.model_and_data("the demo's vanilla model")
    parser.output("METHOD")
    parser.training(lambda: trainer_class("lotus").config_class)
    parser.set_defaults(run=run)


def run(method: str, options: dict[str, Any], **arguments: Any) -> None:
    check_method(method)
    from lotus_trainer.training.launch import is_first_rank
    from lotus_trainer.workflows.train import unlearn

    folder = unlearn(method, **arguments, **options)
    if is_first_rank():
        print(f"Wrote {folder / 'model'}. Check it with `lotus evaluate` before you rely on it.")
