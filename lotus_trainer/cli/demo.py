import shlex
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("demo", help="make a pretrained model forget five people, and show that it did")
    parser.output("demo")
    parser.flag("seed", "which fictitious people to make (default: 0)", type=int, default=0, metavar="N")
    parser.set_defaults(run=run)


def run(**arguments: Any) -> None:
    from lotus_trainer.report.evaluation import print_before_and_after
    from lotus_trainer.workflows.demo import demo

    folder = demo(**arguments)
    print_before_and_after({"Vanilla": folder / "vanilla", "After LOTUS": folder})
    portrait = min((folder / "portraits").glob("forget-*"))
    command = ["lotus", "ask", "--model", str(folder / "model"), "--image", str(portrait), "Who is this?"]
    print(f"The model, every answer and report.html are in {folder}. Try:\n  {shlex.join(command)}")
