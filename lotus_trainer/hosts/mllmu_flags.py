"""The flags of MLLMU-Bench's scripts at 0e3098e, on a command line of ours. Each of its scripts requires --model_id."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lotus_trainer.errors import LotusError

HELP = "With --model_id, it takes the flags of MLLMU-Bench's {}. See docs/mllmu-bench.md."
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off", "none")


def are_given(options: Mapping[str, str]) -> bool:
    return not options.keys().isdisjoint(("model_id", "model-id"))


class Flags:
    """Moves its flags out of `options`, into the `arguments` of one of our commands."""

    def __init__(self, arguments: Mapping[str, Any], options: Mapping[str, str]) -> None:
        self.arguments = dict(arguments)
        self.options = {name.replace("-", "_"): value for name, value in options.items()}
        self._theirs: dict[str, str] = {}

    def take(self, name: str, default: str | None = None) -> str:
        """With no default, the flag is required."""
        value = self.options.pop(name, default)
        # A flag with no value after it is parsed as true.
        if value is None or value in ("", "true"):
            raise LotusError(f"--{name} needs a value, as in MLLMU-Bench's own script. See docs/mllmu-bench.md.")
        return value

    def switch(self, name: str) -> bool:
        value = self.options.pop(name, "")
        if value.casefold() in _FALSE:
            raise LotusError(f"MLLMU-Bench reads --{name} {value} as true. Leave the flag out, or give True.")
        if value and value.casefold() not in _TRUE:
            raise LotusError(f"--{name} cannot be {value!r}. Leave the flag out, or give True.")
        return bool(value)

    def has(self, ours: str) -> bool:
        return self.arguments.get(ours) is not None or ours in self.options

    def assign(self, ours: str, theirs: str, value: Any) -> None:
        if self.has(ours):
            raise LotusError(f"--{theirs} and {_flag(ours)} set the same thing. Give one of them.")
        (self.arguments if ours in self.arguments else self.options)[ours] = value
        self._theirs[ours] = theirs

    def move(self, theirs: str, ours: str, default: str | None = None) -> None:
        """Its default gives way to our own flag."""
        if theirs in self.options or default is None or not self.has(ours):
            self.assign(ours, theirs, self.take(theirs, default))

    @contextmanager
    def advising_theirs(self) -> Iterator[None]:
        """An error that says to change one of our flags names the flag that the user gave in its place."""
        try:
            yield
        except LotusError as error:
            theirs = {_flag(ours): f"--{name}" for ours, name in self._theirs.items()}
            raise type(error)(re.sub(r"--[\w-]+", lambda flag: theirs.get(flag[0], flag[0]), str(error))) from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
