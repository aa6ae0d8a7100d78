"""Settings that an earlier release stored, in today's terms."""

from collections.abc import Mapping
from typing import Any

# Options that came after 0.3.0, with the values that give its behaviour.
_BEFORE = {"keep_general": False, "restraint_margin": 7.0}


def with_later_options(stored: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    """`current` shows which of those options this kind of run has."""
    return {name: value for name, value in _BEFORE.items() if name in current} | dict(stored)
