from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("rescore", help="score an evaluation's stored answers again, or have them judged")
    parser.add_argument("folder", help="the folder that holds results.json and samples.jsonl")
    parser.judge()
    parser.set_defaults(run=run)


def run(**arguments: Any) -> None:
    from lotus_trainer.report.evaluation import print_evaluation
    from lotus_trainer.workflows.rescore import rescore

    print_evaluation(rescore(**arguments))
