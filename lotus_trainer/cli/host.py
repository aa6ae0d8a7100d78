import argparse
import logging
import os
from pathlib import Path
from typing import Any

from lotus_trainer.hosts.launch import run_host


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "host", help="run OpenUnlearning's or Open-MMUnlearning's training, with trainer=LOTUS"
    )
    parser.add_argument("script", type=Path, help="the host's src/train.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own, with trainer=LOTUS among them")
    parser.set_defaults(run=run)


def run(script: Path, arguments: list[str]) -> None:
    # Our own commands quieten the libraries. A host reports its progress and its results through them.
    logging.disable(logging.NOTSET)
    if os.environ.get("TRANSFORMERS_VERBOSITY") == "error":
        del os.environ["TRANSFORMERS_VERBOSITY"]
    run_host(script, arguments)
