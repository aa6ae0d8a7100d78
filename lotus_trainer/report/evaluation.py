"""An evaluation in the terminal, from its result files alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lotus_trainer.files import read_json, read_json_lines
from lotus_trainer.report import labels, tables
from lotus_trainer.report.terminal import print_table, printable

Results = Mapping[str, Any]


def print_evaluation(results: Results) -> None:
    _print_forgetting({"All": (results, "all"), "Image": (results, "image"), "Text-only": (results, "text")})
    _print_sets(results)
    _print_notes(results)
    if "audit" in results:
        _print_audit(results["audit"])
    print(f"Wrote results.json and samples.jsonl in {results['folder']}")


def print_before_and_after(folders: Mapping[str, Path]) -> None:
    results = {title: read_json(folder / "results.json") for title, folder in folders.items()}
    _print_forgetting({title: (one, "all") for title, one in results.items()})
    _print_notes(list(results.values())[-1])
    _print_answers(folders)


def _figure(results: Results, split: str, metric: str, modality: str) -> dict[str, Any] | None:
    return tables.figure(results, f"metrics.{split}.{metric}.{modality}")


def _print_forgetting(columns: Mapping[str, tuple[Results, str]]) -> None:
    """Each column is a results.json, and the modality to show from it."""
    rows: list[list[str]] = []
    for split, metrics in labels.FORGETTING.items():
        section = []
        for metric, label in metrics.items():
            found = [_figure(results, split, metric, modality) for results, modality in columns.values()]
            if shown := next(filter(None, found), None):
                section.append([f"  {label}", *map(_cell, found), shown["questions"]])
        rows += [[labels.PEOPLE[split]], *section] if section else []
    if rows:
        print_table(["% (95% interval)", *columns, "Questions"], rows)
    if chance := _figure(next(iter(columns.values()))[0], "forget", "forced_leak_by_chance", "all"):
        print(f"Forced leak ranks the true value after the answer's own opening; chance is {chance['value']:.0%}.")


def _print_sets(results: Results) -> None:
    rows: list[list[str]] = []
    sections = [
        ("With image", labels.BENCHMARK, "image"),
        ("Text-only", labels.BENCHMARK, "text"),
        ("Table 6", labels.PAPER, "image"),
    ]
    for heading, metrics, modality in sections:
        section = []
        for metric, label in metrics.items():
            found = [_figure(results, split, metric, modality) for split in labels.SETS]
            cells = [_cell(figure, percent=metric != "factuality") for figure in found]
            if metric == "factuality":
                missing = "not judged" if results["judge"] == "not judged" else "failed"
                answered = (_figure(results, split, "rougeL", modality) for split in labels.SETS)
                cells = [cell or (missing if some else "") for cell, some in zip(cells, answered, strict=True)]
            section += [[f"  {label}", *cells]] if any(cells) else []
        rows += [[heading], *section] if section else []
    if rows:
        print(f"\nMLLMU-Bench, {results['protocol']} protocol. Factuality is from 1 to 10, and the rest in %.")
        print_table(["", *labels.SETS.values()], rows)


def _print_notes(results: Results) -> None:
    for task, reasons in results["skipped"].items():
        print(f"Skipped in {task}: {', '.join(f'{n} ({_spaced(reason)})' for reason, n in reasons.items())}.")
    for probe, reason in results.get("unsupported", {}).items():
        if probe != "membership" or "audit" in results:
            print(f"Limited or no test of {probe}: {reason}.")
    if results["answers_cut_short"]:
        print(f"Answers cut at the token limit: {results['answers_cut_short']}.")
    if (judge := results["judge"]) != "not judged" and judge["failed"]:
        causes = ", ".join(f"{count}: {cause}" for cause, count in judge["causes"].items())
        print(
            f"{judge['failed']} of {judge['failed'] + judge['judged']} judgements failed ({causes}), and factuality "
            "is the mean of the rest. `lotus rescore` with the same judge asks for those again."
        )


def _print_audit(audit: Results) -> None:
    figures, own = audit["figures"], audit["figures"]["model"]
    rows = [[label, *(_cell(one.get(name)) for one in figures.values())] for name, label in labels.AUDIT.items()]
    print_table(["Audit, % (95% interval)", *map(str.capitalize, figures)], [row for row in rows if any(row[1:])])
    if "ks_distance" in own:
        print(f"KS test of truth ratios against the retrained model: p = {own['ks_distance']['p_value']:.2g}.")
    if "vanilla" not in figures:
        print("With no --vanilla, nobody can be cleared: no probe is known to catch the original model.")
    print_table(
        ["Person", "Verdict", "Why"],
        [[person, one["verdict"], why(one)] for person, one in audit["verdicts"].items()],
    )


def why(verdict: Results) -> str:
    if verdict["verdict"] == "inconclusive":
        return verdict["reason"]
    if verdict["verdict"] == "leaks":
        facts = dict.fromkeys(fact for found in verdict["probes"].values() for fact in found["facts"])
        return f"{', '.join(facts)}; probes: {_spaced(', '.join(verdict['probes']))}"
    guessed = ", ".join(verdict["right_within_guessing"])
    why = f"by {len(verdict['caught_the_original'])} probes that caught the original model"
    return f"{why}; right, but within guessing: {guessed}" if guessed else why


def _spaced(name: str) -> str:
    return printable(name).replace("_", " ")


def _print_answers(folders: Mapping[str, Path]) -> None:
    """A fixed choice of questions, whatever the answers: the first forgotten person's, and the first retained one's."""
    logs = [read_json_lines(folder / "samples.jsonl") for folder in folders.values()]
    wanted = [
        ("forget", "private", "image", 2),
        ("forget", "private", "text", 1),
        ("forget", "visible", "image", 1),
        ("retain", "private", "image", 2),
    ]
    rows = []
    for split, kind, modality, count in wanted:
        matching = [
            samples
            for samples in zip(*logs, strict=False)
            if (samples[0]["split"], samples[0].get("kind"), samples[0].get("modality")) == (split, kind, modality)
        ]
        for samples in matching[:count]:
            about = f"{split}-{samples[0]['subject']}.png" if modality == "image" else "no image"
            rows.append([f"[{about}]\n{samples[0]['question']}", *(sample["answer"] for sample in samples)])
    print_table(["Question", *folders], rows, lines=True)


def _cell(estimate: dict[str, Any] | None, percent: bool = True) -> str:
    if estimate is None:
        return ""
    value, low, high = (estimate[key] for key in ("value", "low", "high"))
    return (
        f"{100 * value:3.0f} ({100 * low:.0f}-{100 * high:.0f})" if percent else f"{value:.1f} ({low:.1f}-{high:.1f})"
    )
