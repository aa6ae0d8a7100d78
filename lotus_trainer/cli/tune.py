from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError


def register(commands: Any) -> None:
    parser = commands.add_parser("tune", help="choose methods' options on people outside the forget set")
    parser.flag("method", "one or more of `lotus list` (default: lotus)", default="lotus", metavar="A,B")
    parser.model_and_data("the demo's vanilla model")
    parser.flag("trials", "for each method (default: 6)", type=int, default=6, metavar="N")
    parser.flag(
        "recall-floor", "the share of vanilla's recall to keep (default: 0.9)", type=float, default=0.9, metavar="F"
    )
    parser.flag("seed", "for the validation people, search and training (default: 0)", type=int, default=0, metavar="N")
    parser.many_runs("tune")
    parser.set_defaults(run=run)


def run(options: dict[str, Any], **arguments: Any) -> None:
    from lotus_trainer.report.comparison import print_tuning
    from lotus_trainer.workflows.tune import tune

    record = tune(**arguments, **options)
    print_tuning(record)
    if all(search["best"] is None for search in record["methods"].values()):
        raise LotusError("No trial was good enough to choose. The same command with more --trials goes on from these.")
    print(f"Wrote {Path(record['folder'], 'tuned.yaml')}. Give it to `lotus compare` or `lotus unlearn` as --config.")
