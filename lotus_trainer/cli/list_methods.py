from typing import Any

from lotus_trainer.methods import list_methods


def register(commands: Any) -> None:
    commands.add_parser("list", help="list the unlearning methods").set_defaults(run=run)


def run() -> None:
    print("\n".join(list_methods()))
