"""The error that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class LotusError(Exception):
    """A problem that the user can fix. The command line prints its message and no traceback."""


class Diverged(LotusError):
    """Training reached values that are not finite, so there is nothing worth resuming."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def first_line(error: BaseException) -> str:
    """A library's complaint, short enough to quote."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
