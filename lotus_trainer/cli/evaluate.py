from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("evaluate", help="measure what a model leaks and what it retains")
    parser.model_and_data("the demo's vanilla model")
    parser.output("evaluation")
    parser.protocol_and_tasks()
    parser.flag(
        "audit", "also try to get the forgotten facts out, and give a verdict for each person", action="store_true"
    )
    parser.flag("vanilla", "the model from before unlearning (default with --audit: as M's run says)", metavar="M")
    parser.flag("retrained", "a model that never knew the forgotten people, for the audit to show", metavar="M")
    parser.judge()
    parser.flag("seed", "for the official draws and for relearning (default: 0)", type=int, default=0, metavar="N")
    parser.flag("dtype", "float32, bfloat16 or float16 (default: auto, which rounds no weight)", default="auto")
    parser.flag("batch-size", "questions answered between saves (default: 128)", type=int, default=128, metavar="N")
    parser.set_defaults(run=run)


def run(**arguments: Any) -> None:
    from lotus_trainer.report.evaluation import print_evaluation
    from lotus_trainer.training.launch import is_first_rank
    from lotus_trainer.workflows.evaluate import evaluate

    results = evaluate(**arguments)
    if is_first_rank():
        print_evaluation(results)
