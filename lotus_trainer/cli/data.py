from typing import Any

from lotus_trainer.cli.parsing import DATA


def register(commands: Any) -> None:
    actions = commands.add_parser("data", help="make the demo benchmark, or check a data set").add_subparsers(
        metavar="ACTION", required=True
    )
    maker = actions.add_parser("make", help="write a benchmark of fictitious people in MLLMU-Bench's layout")
    maker.flag("output-dir", "a new or empty folder", required=True, metavar="D")
    maker.flag("seed", "which people to make (default: 0)", type=int, default=0, metavar="N")
    maker.flag("people", "people to train on (default: 20)", type=int, default=20, metavar="N")
    maker.flag("forget", "how many of them to forget (default: a quarter)", type=int, metavar="N")
    maker.flag("unseen", "further people who are never trained on (default: 10)", type=int, default=10, metavar="N")
    maker.flag("sparse", "the same people with one view and one image question for each fact", action="store_true")
    maker.set_defaults(run=make)
    checker = actions.add_parser("check", help="read a data set and count what it holds")
    checker.add_argument("data", help=DATA)
    checker.forget_set()
    checker.set_defaults(run=check)


def make(**arguments: Any) -> None:
    from lotus_trainer.workflows.data import data_make

    print(f"Wrote {data_make(**arguments)}")


def check(**arguments: Any) -> None:
    from lotus_trainer.report.terminal import print_table
    from lotus_trainer.workflows.data import data_check

    counts = data_check(**arguments)
    print_table(["", *counts], [[name, *(side[name] for side in counts.values())] for name in counts["forget"]])
