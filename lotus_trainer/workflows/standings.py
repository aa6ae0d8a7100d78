"""A comparison's results.json, from the folders of its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from lotus_trainer.evaluation.audit.figures import audit_figures
from lotus_trainer.evaluation.metrics import summarise
from lotus_trainer.evaluation.pooling import pooled, widened
from lotus_trainer.files import FORMAT_VERSION, read_json, read_json_lines
from lotus_trainer.workflows.runs import hardware, library_versions

KIND = "comparison"


@dataclass(frozen=True)
class Entry:
    """One method's runs, a folder for each seed. If any failed, none is shown: the rest would be other data."""

    method: str
    folders: Sequence[Path]
    tuning_trials: int | None = None
    failure: str = ""


def standings(folder: Path, entries: Sequence[Entry], seeds: Sequence[int], **header: Any) -> dict[str, Any]:
    """The first entry is vanilla's."""
    evaluations = [read_json(run / "results.json") for run in entries[0].folders]
    same_people = len({results["data"]["digest"] for results in evaluations}) == 1
    retrained = next((_samples(e, same_people) for e in entries if e.method == "retrain" and not e.failure), [])
    rows = []
    for entry in entries:
        row: dict[str, Any] = {"method": entry.method, "tuning_trials": entry.tuning_trials}
        if entry.failure:
            rows.append(row | {"failed": entry.failure})
            continue
        samples = retrained if entry.method == "retrain" else _samples(entry, same_people)
        runs = [_run(folder, run, seed) for run, seed in zip(entry.folders, seeds, strict=True)]
        row["metrics"] = summarise(samples)
        if "audit" in evaluations[0]:
            row["audit"] = audit_figures(samples, retrained)
        if same_people:
            row |= {
                part: widened(row[part], [run[part] for run in runs]) for part in ("metrics", "audit") if part in row
            }
        for name in ("steps", "trainable_parameters"):
            row |= {name: round(fmean(run[name] for run in runs))} if name in runs[0] else {}
        rows.append(row | {"runs": runs})
    return {
        "format_version": FORMAT_VERSION,
        "kind": KIND,
        "folder": str(folder),
        **{name: evaluations[0][name] for name in ("protocol", "tasks", "relearning_checks") if name in evaluations[0]},
        "seeds": list(seeds),
        "same_people": same_people,
        **{name: [results[name] for results in evaluations] for name in ("model", "data")},
        **header,
        "hardware": hardware(),
        "versions": library_versions(),
        "rows": rows,
    }


def _samples(entry: Entry, same_people: bool) -> list[dict[str, Any]]:
    return pooled([read_json_lines(run / "samples.jsonl") for run in dict.fromkeys(entry.folders)], same_people)


def _run(root: Path, folder: Path, seed: int) -> dict[str, Any]:
    results = read_json(folder / "results.json")
    run = {"seed": seed, "folder": folder.relative_to(root).as_posix(), "metrics": results["metrics"]}
    if audit := results.get("audit"):
        run |= {"audit": audit["figures"]["model"], "verdicts": audit["verdicts"]}
    if (folder / "run.json").is_file():
        record = read_json(folder / "run.json")
        run |= {name: record[name] for name in ("steps", "trainable_parameters", "seconds")}
    return run
