"""A case's figures, as an entry of speed.json and as a line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]
OUT = Path(__file__).parent / "out"


@dataclass
class Account:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    # Above what was in use when the meter started, so without the frozen weights.
    peak_bytes: int = 0
    flops: float = 0.0


def compared(case: str, ours: Account, reference: Account, reference_s: float, peak: float | None) -> Result:
    """`reference_s` is for all of the work, of which the reference may have run a sample."""
    result: Result = {
        "case": case,
        "ours_s": ours.seconds,
        "reference_s": reference_s,
        "ratio": reference_s / ours.seconds,
        "reference_measured_s": reference.seconds,
    }
    for side, account in (("ours", ours), ("reference", reference)):
        result[f"{side}_cpu_s"] = account.cpu_seconds
        result[f"{side}_peak_gb"] = account.peak_bytes / 1e9
        result[f"{side}_tflops"] = account.flops / account.seconds / 1e12
        if peak:
            result[f"{side}_share_of_peak"] = account.flops / account.seconds / peak
    return result


def line(result: Result) -> str:
    text = (
        f"{result['case']:<20} ours {result['ours_s']:7.2f} s  reference {result['reference_s']:8.2f} s  "
        f"{result['ratio']:6.2f}x"
    )
    if "ours_peak_gb" in result:
        text += f"  peak {result['ours_peak_gb']:.2f} and {result['reference_peak_gb']:.2f} GB"
    if "ours_share_of_peak" in result:
        text += f"  {result['ours_share_of_peak']:.0%} and {result['reference_share_of_peak']:.0%} of peak FLOPs"
    return f"{text}  {result['note']}{'' if result.get('agree', True) else '  THE RESULTS DISAGREE'}"
