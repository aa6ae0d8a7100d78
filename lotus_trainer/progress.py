"""Progress bars: one style, on the first rank only."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def progress(label: str, items: Iterable[Any] | None = None, total: int | None = None) -> tqdm:
    return tqdm(
        items,
        total=total,
        desc=f"{label:<24}",
        bar_format="{desc} {bar:24} {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]",
        disable=os.environ.get("RANK", "0") != "0",
        # A log file gets a line now and then, not ten a second.
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
    )


def say(message: str) -> None:
    if os.environ.get("RANK", "0") == "0":
        tqdm.write(message, file=sys.stderr)
