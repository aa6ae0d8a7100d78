from typing import Any

from lotus_trainer.errors import LotusError
from lotus_trainer.methods import PAPERS_METHODS


def register(commands: Any) -> None:
    parser = commands.add_parser("compare", help="train and measure several methods, and write tables and a report")
    parser.flag("methods", f"from `lotus list` (default: {PAPERS_METHODS})", default=PAPERS_METHODS, metavar="A,B")
    parser.model_and_data("the demo's, with new people for each seed")
    parser.flag("seeds", "one run of each method for each (default: 0)", default="0", metavar="0,1,2")
    parser.protocol_and_tasks()
    parser.flag("no-audit", "leave out the audit", dest="audit", action="store_false")
    parser.flag("quote-paper", "show the paper's figures beside official ones", metavar="llava|qwen")
    parser.judge()
    parser.many_runs("compare")
    parser.set_defaults(run=run)


def run(options: dict[str, Any], **arguments: Any) -> None:
    from lotus_trainer.report.comparison import print_comparison
    from lotus_trainer.workflows.compare import compare

    results = compare(**arguments, **options)
    print_comparison(results)
    if failed := [row["method"] for row in results["rows"] if "failed" in row]:
        raise LotusError(f"{', '.join(failed)} failed. The same command tries again, and skips what is finished.")
