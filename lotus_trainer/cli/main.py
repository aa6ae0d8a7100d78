"""The entry point. Nothing heavy is imported until a command runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from lotus_trainer.cli import (
    ask,
    cache,
    compare,
    data,
    demo,
    evaluate,
    finetune,
    host,
    list_methods,
    purge,
    rescore,
    tune,
    unlearn,
)
from lotus_trainer.cli.parsing import Parser, parse_options
from lotus_trainer.errors import LotusError
from lotus_trainer.process import print_any_name, quieten_libraries, reuse_freed_memory


def build_parser() -> Parser:
    parser = Parser(prog="lotus", description="Make a vision-language model forget someone, and check that it did.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in (
        demo,
        finetune,
        unlearn,
        evaluate,
        rescore,
        compare,
        tune,
        host,
        ask,
        data,
        purge,
        list_methods,
        cache,
    ):
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    quieten_libraries()
    reuse_freed_memory()
    print_any_name()
    try:
        # The deepspeed launcher adds this. The rank is also in the environment, where the libraries read it.
        given = [word for word in (sys.argv[1:] if argv is None else argv) if not word.startswith("--local_rank=")]
        parsed, rest = build_parser().parse_known_args(given)
        arguments = vars(parsed)
        if arguments.pop("takes_options", False):
            arguments["options"] = parse_options(rest)
        elif rest:
            raise LotusError(f"This command has no option {rest[0]!r}. See its --help.")
        arguments.pop("run")(**arguments)
        if "RANK" in os.environ:
            import_module("lotus_trainer.ranks").leave()
    except LotusError as error:
        print(f"lotus: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nlotus: interrupted", file=sys.stderr)
        return 130
    return 0
