"""`lotus purge`."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lotus_trainer.cache import cache_folder, sweep_pinned
from lotus_trainer.errors import LotusError
from lotus_trainer.files import FIGURES, FORMAT_VERSION, JOURNAL, STATES, UNFINISHED, read_json, remove, write_json
from lotus_trainer.workflows.folder import locked

_SUMMARY = "summary.json"
_RECORDS = ("run.json", "results.json", "tuning.json", _SUMMARY)
_DIGEST_FILE = f"{'[0-9a-f]' * 32}.json"
_BEGUN = (JOURNAL, f"answers/{_DIGEST_FILE}", f"{UNFINISHED}/settings.json", f"{UNFINISHED}/checkpoint-*/sizes.json")
_PAGE = ("report.html", "portraits", *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")))
_TABLES = ("table.md", "table.csv", "table.tex", "answers.csv", "answers.tex")
# Options that hold free text or a path, either of which may name someone.
_FREE_TEXT = ("output_dir", "logging_dir", "run_name", "project", "system_prompt", "teacher_file", "teacher_url")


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
        sweep_pinned()
        for run in reversed(runs):
            removed += _purge_run(run)
    return Purged(removed, [path for path in _files(root) if not _is_kept(path, runs)])


def _runs(root: Path) -> Iterator[Path]:
    for place, _, _ in os.walk(root):
        run = Path(place)
        # A run that was stopped has no record yet.
        stopped = any(found for pattern in _BEGUN for found in run.glob(pattern))
        if stopped or any(_record(run / name) for name in _RECORDS):
            yield run


def _record(path: Path) -> dict[str, Any]:
    """Its content, if one of our commands wrote it."""
    with suppress(OSError, LotusError):
        if (content := read_json(path)).get("format_version") == FORMAT_VERSION:
            return content
    return {}


def _purge_run(run: Path) -> list[Path]:
    trained, results, tuning = (_record(run / name) for name in _RECORDS[:3])
    names = ["samples.jsonl", STATES, "request.json", *_PAGE, JOURNAL, UNFINISHED]
    names += [*_TABLES] * (results.get("kind") == "comparison") + ["validation"] * bool(tuning)
    doomed = [run / name for name in names] + list(run.glob("*_generation_results.json"))
    # A journal's files are named by their digest. Any other folder of this name is the user's.
    doomed += [run / "answers"] * any(run.glob(f"answers/{_DIGEST_FILE}"))
    if results or tuning:
        write_json(run / _SUMMARY, {"format_version": FORMAT_VERSION, **_summary(results), **_trials(tuning)})
    doomed += [run / name for name, record in (("results.json", results), ("tuning.json", tuning)) if record]
    for path in (removed := [path for path in doomed if path.exists()]):
        remove(path)
    if trained:
        write_json(run / "run.json", _without_text(trained))
    with suppress(OSError):
        (run / "figures").rmdir()
    return removed


def _summary(results: dict[str, Any]) -> dict[str, Any]:
    """Figures alone. Only what is listed here is kept, so a new field cannot slip through."""
    kept = ("protocol", "tasks", "metrics", "method", "seeds", "steps", "trainable_parameters", "tuning_trials")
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
