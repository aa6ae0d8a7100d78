from typing import Any

from lotus_trainer.errors import LotusError
from lotus_trainer.hosts import mllmu_flags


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
    parser.flag("dtype", "float32, bfloat16 or float16 (default: auto, which rounds no weight)")
    parser.flag("batch-size", "questions answered between saves (default: 512)", type=int, default=512, metavar="N")
    parser.epilog = mllmu_flags.HELP.format("eval.py")
    # With eval.py's flags the defaults are eval.py's, so what was not given is left unset.
    parser.set_defaults(run=run, takes_options=True, protocol=None, tasks=None)


def run(options: dict[str, Any], **arguments: Any) -> None:
    if mllmu_flags.are_given(options):
        from lotus_trainer.hosts import mllmu_evaluation

        mllmu_evaluation.evaluate(_evaluate, arguments, options)
    elif options:
        raise LotusError(f"This command has no option '--{next(iter(options))}'. See its --help.")
    else:
        _evaluate(**arguments)


def _evaluate(**arguments: Any) -> dict[str, Any]:
    from lotus_trainer.report.evaluation import print_evaluation
    from lotus_trainer.training.launch import is_first_rank
    from lotus_trainer.workflows.evaluate import evaluate

    results = evaluate(**{name: value for name, value in arguments.items() if value is not None})
    if is_first_rank():
        print_evaluation(results)
    return results
