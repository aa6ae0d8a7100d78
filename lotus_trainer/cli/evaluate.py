from pathlib import Path
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser("evaluate", help="measure what a model leaks and what it retains")
    parser.model_and_data("the demo's vanilla model")
    parser.flag("vanilla", "the model from before unlearning, to measure perception without labels", metavar="M")
    parser.output("evaluation")
    parser.set_defaults(run=run)


def run(**arguments: Any) -> None:
    from lotus_trainer.report.terminal import print_metrics
    from lotus_trainer.workflows.evaluate import evaluate

    folder = Path(evaluate(**arguments)["folder"])
    print_metrics({"All": (folder, "all"), "Image": (folder, "image"), "Text-only": (folder, "text")})
    print(f"Wrote {folder / 'results.json'} and {folder / 'samples.jsonl'}")
