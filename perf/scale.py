"""`lotus unlearn` and `lotus evaluate` from the shell, on ten times the profiles: `python -m perf.scale`."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import torch

from lotus_trainer.files import write_json
from lotus_trainer.process import quieten_libraries
from perf.data import write_profiles
from perf.models import build
from perf.results import OUT, Result

# The commands at their defaults, but for the tasks: a model that never stops would write 96 tokens for each answer.
_COMMANDS = {"unlearn": ["--method", "lotus"], "evaluate": ["--tasks", "classification"]}
_SAMPLE_SECONDS = 0.05


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.scale", description="Time and memory as the data grows.")
    parser.add_argument("--profiles", type=int, nargs=2, default=[500, 5000], metavar=("FEW", "MANY"))
    parser.add_argument("--commands", nargs="+", choices=list(_COMMANDS), default=list(_COMMANDS))
    parser.add_argument(
        "--max-steps", type=int, default=-1, help="Of the smaller training. The larger gets as many more."
    )
    parser.add_argument("--output", type=Path, default=OUT / "scale.json")
    options = parser.parse_args(argv)
    results: list[Result] = []
    for profiles in options.profiles:
        steps = options.max_steps * profiles // options.profiles[0] if options.max_steps > 0 else -1
        for result in _runs(profiles, options.commands, steps):
            text = (
                f"{result['case']:<16} {profiles:>6,} profiles {result['seconds']:8.1f} s {result['peak_gb']:6.2f} GB"
            )
            if few := next((earlier for earlier in results if earlier["case"] == result["case"]), None):
                result |= {f"{key}_growth": result[key] / few[key] for key in ("seconds", "peak_gb")}
                text += f"  time {result['seconds_growth']:.1f}x, memory {result['peak_gb_growth']:.2f}x"
            results.append(result)
            write_json(options.output, results)
            print(text, flush=True)


def _runs(profiles: int, commands: Sequence[str], steps: int) -> Iterator[Result]:
    """A twentieth of the people are to be forgotten, and each command starts with an empty cache."""
    with TemporaryDirectory(prefix="lotus-perf-") as scratch:
        model, data, forget = Path(scratch, "model"), Path(scratch, "data"), max(1, profiles // 20)
        write_profiles(data, forget, profiles - forget, pixels=1024)
        for part in build("llava-tiny", torch.device("cpu")):
            part.save_pretrained(model)
        for command in commands:
            inputs = ["--model", str(model), "--data", str(data), "--output-dir", f"{scratch}/{command}"]
            limit = ["--max_steps", str(steps)] if command == "unlearn" else []
            figures = _measured([command, *inputs, *_COMMANDS[command], *limit], Path(scratch, f"cache-{command}"))
            record = Path(scratch, command, "run.json" if command == "unlearn" else "results.json")
            phases = json.loads(record.read_bytes())["seconds"]
            yield {"case": f"scale-{command}", "profiles": profiles, **figures, "phases": phases}


def _measured(arguments: list[str], cache: Path) -> dict[str, float]:
    start, peak, cpu_seconds = time.perf_counter(), 0, 0.0
    command = [sys.executable, "-m", "lotus_trainer", *arguments]
    with psutil.Popen(command, env=os.environ | {"LOTUS_CACHE": str(cache)}, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak, cpu_seconds = max(peak, child.memory_info().rss), sum(child.cpu_times()[:2])
            time.sleep(_SAMPLE_SECONDS)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds, "peak_gb": peak / 1e9}


if __name__ == "__main__":
    quieten_libraries()
    main()
