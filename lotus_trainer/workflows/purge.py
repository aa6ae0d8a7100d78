"""`lotus purge`."""

import gc
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lotus_trainer.cache import cache_folder, sweep_pinned
from lotus_trainer.errors import LotusError
from lotus_trainer.files import (
    FIGURES,
    FORMAT_VERSION,
    JOURNAL,
    STATES,
    UNFINISHED,
    UNLEARNED,
    read_json,
    remove,
    write_json,
)
from lotus_trainer.workflows.folder import locked

_SUMMARY, _REQUEST = "summary.json", "request.json"
# Keys by which each of our files is told from another tool's of the same name.
_KEYS = {
    "run.json": {"format_version", "forgotten", "exported"},
    "results.json": {"format_version", "protocol", "tasks", "versions"},
    "tuning.json": {"format_version", "validation_people"},
    _SUMMARY: {"format_version", "purged"},
    _REQUEST: {"method", "model", "data", "questions_per_image"},
    # All that a trainer in Python leaves.
    "model/config.json": {UNLEARNED},
    "config.json": {UNLEARNED},
}
_DIGEST_FILE = f"{'[0-9a-f]' * 32}.json"
_IN_TRAINING = tuple(f"{UNFINISHED}/{name}" for name in ("settings.json", "checkpoint-*/sizes.json", "teacher-*.json"))
_BEGUN = (JOURNAL, f"answers/{_DIGEST_FILE}", *_IN_TRAINING)
_PAGE = ("report.html", "portraits", *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")))
_TABLES = ("table.md", "table.csv", "table.tex", "answers.csv", "answers.tex")
# Options that hold free text or a path, either of which may name someone.
_FREE_TEXT = (
    "output_dir",
    "logging_dir",
    "run_name",
    "project",
    "system_prompt",
    "teacher_file",
    "teacher_url",
    "base_model",
)


@dataclass(frozen=True)
class Purged:
    removed: list[Path]
    # Files that no command here wrote. They may hold anything.
    left: list[Path]


def purge(folder: str | Path) -> Purged:
    """Remove all that holds subjects' data from the runs in `folder`, and from the cache. Models stay."""
    root = Path(folder).expanduser()
    if not (runs := list(_runs(root))):
        raise LotusError(f"{root} holds no run, evaluation, comparison or tuning. Name the folder of one.")
    removed: list[Path] = []
    with ExitStack() as held:
        for run in runs:
            held.enter_context(locked(run))
        # The cache goes first and records last, so that a purge that was killed is finished by the next.
        for section in ("features", "judge"):
            # An entry does not say whose it is, and one left behind would be worse than one made again.
            removed += [cache_folder(section)] if any(cache_folder(section).iterdir()) else []
            remove(cache_folder(section))
        # A finished trainer in this process holds its features until it is collected.
        gc.collect()
        sweep_pinned()
        for run in reversed(runs):
            removed += _purge_run(run)
    return Purged(removed, [path for path in _files(root) if not _is_kept(path, runs)])


def _runs(root: Path) -> Iterator[Path]:
    for place, folders, _ in os.walk(root):
        run = Path(place)
        # A run that was stopped has no record yet.
        stopped = any(found for pattern in _BEGUN for found in run.glob(pattern))
        if stopped or any(_record(run, name) for name in _KEYS):
            folders[:] = [name for name in folders if name not in ("model", UNFINISHED)]
            if (run / _SUMMARY).exists() and not _record(run, _SUMMARY):
                raise LotusError(f"{run / _SUMMARY} was not written by a purge, and one would replace it. Move it.")
            yield run


def _record(run: Path, name: str) -> dict[str, Any]:
    """The file's content, if one of our commands wrote it."""
    with suppress(OSError, LotusError):
        if (content := read_json(run / name)).keys() >= _KEYS[name]:
            return content
    return {}


def _purge_run(run: Path) -> list[Path]:
    trained, results, tuning = (_record(run, name) for name in ("run.json", "results.json", "tuning.json"))
    compared, is_demo = results.get("kind") == "comparison", bool(trained) and (run / STATES).is_file()
    written = {
        _PAGE: compared or is_demo,
        _TABLES: compared,
        ("validation",): tuning,
        ("samples.jsonl", STATES, *(p.name for p in run.glob("*_generation_results.json"))): results,
        ("samples.jsonl", JOURNAL): (run / JOURNAL).is_dir(),
        ("answers",): any(run.glob(f"answers/{_DIGEST_FILE}")),
        (UNFINISHED,): any(found for pattern in _IN_TRAINING for found in run.glob(pattern)),
        (_REQUEST,): _record(run, _REQUEST),
        ("results.json",): results,
        ("tuning.json",): tuning,
    }
    if results or tuning:
        summary = {"format_version": FORMAT_VERSION, "purged": True, **_summary(results), **_trials(tuning)}
        write_json(run / _SUMMARY, summary)
    names = dict.fromkeys(name for group, ours in written.items() if ours for name in group)
    for path in (removed := [run / name for name in names if (run / name).exists()]):
        remove(path)
    if trained:
        write_json(run / "run.json", _without_text(trained))
    with suppress(OSError):
        (run / "figures").rmdir()
    return removed


def _summary(results: dict[str, Any]) -> dict[str, Any]:
    """Figures alone. Only what is listed here is kept, so a new field cannot slip through."""
    kept = (
        "protocol",
        "tasks",
        "relearning_checks",
        "metrics",
        "method",
        "seeds",
        "steps",
        "trainable_parameters",
        "tuning_trials",
    )
    summary = {name: results[name] for name in kept if name in results}
    if "verdicts" in (audit := results.get("audit", {})):
        verdicts = Counter(one["verdict"] for one in audit["verdicts"].values())
        summary["audit"] = {"figures": audit["figures"], "verdicts": dict(verdicts)}
    elif audit:
        summary["audit"] = audit
    return summary | ({"rows": list(map(_summary, results["rows"]))} if "rows" in results else {})


def _trials(tuning: dict[str, Any]) -> dict[str, Any]:
    figures = ("options", "leak", "recall", "perception")
    tried = {
        method: [{name: trial[name] for name in figures} for trial in search["trials"]]
        for method, search in tuning.get("methods", {}).items()
    }
    return {"trials": tried} if tuning else {}


def _without_text(run: dict[str, Any]) -> dict[str, Any]:
    """The digests of the forgotten stay: without them, a later request could teach those people again."""
    return run | {
        "model": run["model"] | {"source": None},
        "original": run["original"] and run["original"] | {"source": None},
        "recipe": run["recipe"] and run["recipe"] | {"base_model": None},
        "data": {"source": None, "forget_ratio": run["data"]["forget_ratio"], "digest": run["data"]["digest"]},
        "config": {name: value for name, value in run["config"].items() if name not in _FREE_TEXT},
    }


def _files(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if not path.is_dir() or path.is_symlink())


def _is_kept(path: Path, runs: list[Path]) -> bool:
    if path.parent.name == "model" and path.parent.parent in runs:
        return True
    ours = path.name in ("run.json", _SUMMARY, "tuned.yaml", ".lock")
    return path.parent in runs and (ours or path.resolve() == (path.parent / "model" / path.name).resolve())
