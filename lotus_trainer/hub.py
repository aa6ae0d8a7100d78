"""A folder, given its path or its name on the Hugging Face hub."""

import re
from pathlib import Path

from lotus_trainer.errors import LotusError, first_line


def locate(source: str | Path, kind: str, patterns: list[str]) -> Path:
    """`source` if it is a folder; otherwise the hub's "model" or "dataset" of that name, files matching `patterns`."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise LotusError(f"{source} is a file. Name the {kind}'s folder, or its name on the hub.")
    # A mistyped path may name a person, so what looks local is never sent to the hub.
    if isinstance(source, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) or path.parent.is_dir():
        raise LotusError(f"{source}: no such folder. Name the {kind}'s folder, or its OWNER/NAME on the hub.")
    from huggingface_hub import snapshot_download

    try:
        # The hub's "*" also matches "/": leave out other runtimes' copies of the weights.
        return Path(snapshot_download(source, repo_type=kind, allow_patterns=patterns, ignore_patterns=["onnx/*"]))
    except (OSError, ValueError) as error:
        raise LotusError(
            f"{source} is not a folder, and the hub did not serve a {kind} of that name ({first_line(error)}). "
            "Check the name and your access."
        ) from None
