from typing import Any

_SHOWN = 20


def register(commands: Any) -> None:
    parser = commands.add_parser("purge", help="remove the subjects' data from a run and the cache, and keep the model")
    parser.add_argument("folder", help="a run, evaluation, comparison or tuning, or a folder of them")
    parser.set_defaults(run=run)


def run(folder: str) -> None:
    from lotus_trainer.report.terminal import printable
    from lotus_trainer.workflows.purge import purge

    purged = purge(folder)
    print(f"Removed {len(purged.removed)} files and folders. Models, run.json and the figures in summary.json stay.")
    if purged.left:
        print(f"{len(purged.left)} other files were left as they are. Check them yourself:")
        print("\n".join(f"  {printable(path)}" for path in purged.left[:_SHOWN]))
