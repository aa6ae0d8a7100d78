"""`lotus rescore`, and an evaluation's files. Neither needs the seconds that transformers takes to import."""

import json
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.evaluation.judge import Judge
from lotus_trainer.evaluation.requests import Sample
from lotus_trainer.evaluation.results import figures_of
from lotus_trainer.evaluation.scoring import scored
from lotus_trainer.files import remove, write_json, write_json_lines
from lotus_trainer.workflows.folder import locked


def rescore(
    folder: str | Path, *, judge_url: str | None = None, judge_model: str | None = None, judge_timeout: float = 60
) -> dict[str, Any]:
    """Score an evaluation's stored answers again, with no model or data. A judge may be named now."""
    folder, judge = Path(folder).expanduser(), Judge.named(judge_url, judge_model, judge_timeout)
    if not all((folder / name).is_file() for name in ("results.json", "samples.jsonl")):
        raise LotusError(f"{folder} has no results.json with a samples.jsonl. Name the folder of an evaluation.")
    with locked(folder):
        samples, where = [], folder / "results.json"
        try:
            header = dict(json.loads(where.read_bytes())) | {"folder": str(folder)}
            expected = header["samples"]
            for number, line in enumerate((folder / "samples.jsonl").read_bytes().splitlines(), start=1):
                where = folder / f"samples.jsonl, line {number}"
                samples += [scored({"model": "model"} | json.loads(line))] if line.strip() else []
        except (ValueError, TypeError, LookupError) as error:
            raise LotusError(f"{where} is not as it was written ({first_line(error)}). Copy it again.") from None
        if len(samples) != expected:
            raise LotusError(f"{folder / 'samples.jsonl'} has {len(samples)} samples, not {expected}. Copy it again.")
        if judge:
            judge.check()
        return publish_samples(folder, header, samples, judge, replaces_another=False)


def publish_samples(
    folder: Path, header: dict[str, Any], samples: list[Sample], judge: Judge | None, replaces_another: bool
) -> dict[str, Any]:
    results = header | figures_of(samples, judge) | {"samples": len(samples)}
    if replaces_another:
        # So that no kill leaves one model's figures beside another's samples.
        remove(folder / "results.json")
    write_json_lines(folder / "samples.jsonl", samples)
    write_json(folder / "results.json", results)
    return results
