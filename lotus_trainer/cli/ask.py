import sys
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("ask", help="ask a model one question")
    parser.add_argument("question")
    parser.model("the demo's vanilla model")
    parser.flag("image", "an image file to ask about", metavar="F")
    parser.flag("max-new-tokens", "the longest answer (default: 256)", type=int, default=256, metavar="N")
    parser.set_defaults(run=run)


def run(**arguments: Any) -> None:
    from lotus_trainer.report.terminal import printable
    from lotus_trainer.workflows.ask import ask

    reply = ask(**arguments)
    print(printable(reply.text))
    if not reply.finished:
        print("The answer was cut short. Raise --max-new-tokens for the rest.", file=sys.stderr)
