"""Commands from the shell, on ten times the profiles: `python -m perf.scale`."""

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

_RUN = "--model {model} --data {data} --output-dir {name}"
_TRAINING = f"{_RUN} --max-steps {{steps}}"
# One task at a time, since a random model never stops, and would write 96 tokens for each free answer.
_COMMANDS = {
    "list": "list",
    "cache": "cache show",
    "data-make": "data make --people {profiles} --output-dir {name}",
    "data-check": "data check {data}",
    "ask": "ask --model {model} --max-new-tokens 16 Who?",
    "dry-run": f"unlearn {_TRAINING} --dry-run",
    "finetune": f"finetune {_TRAINING}",
    "unlearn": f"unlearn {_TRAINING}",
    "evaluate": f"evaluate {_RUN} --tasks classification",
    "audit": f"evaluate {_RUN} --tasks forgetting --audit",
    "rescore": "rescore evaluate",
    "compare": f"compare {_TRAINING} --methods ga --tasks forgetting --no-audit",
    "tune": f"tune {_TRAINING} --method ga --trials 1",
    "purge": "purge unlearn",
}
_SAMPLE_SECONDS = 0.05


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.scale", description="Time and memory as the data grows.")
    parser.add_argument("--profiles", type=int, nargs=2, default=[500, 5000], metavar=("FEW", "MANY"))
    parser.add_argument("--commands", nargs="+", choices=[*_COMMANDS, "all"], default=["unlearn", "evaluate"])
    parser.add_argument(
        "--max-steps", type=int, default=-1, help="Of the smaller training. The larger gets as many more."
    )
    parser.add_argument("--output", type=Path, default=OUT / "scale.json")
    options = parser.parse_args(argv)
    commands = [name for name in _COMMANDS if {name, "all"} & set(options.commands)]
    results: list[Result] = []
    for profiles in options.profiles:
        steps = options.max_steps * profiles // options.profiles[0] if options.max_steps > 0 else -1
        for result in _runs(profiles, commands, steps):
            text = (
                f"{result['case']:<18} {profiles:>6,} profiles {result['seconds']:8.1f} s {result['peak_gb']:6.2f} GB"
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
        for name in commands:
            values = {"model": model.name, "data": data.name, "name": name, "steps": steps, "profiles": profiles}
            figures = _measured(_COMMANDS[name].format(**values).split(), Path(scratch), Path(scratch, f"cache-{name}"))
            records = (path for file in ("run.json", "results.json") for path in Path(scratch, name).glob(file))
            phases = next((json.loads(path.read_bytes()).get("seconds") for path in records), None)
            yield {"case": f"scale-{name}", "profiles": profiles, **figures, "phases": phases}


def _measured(arguments: list[str], folder: Path, cache: Path) -> dict[str, float]:
    """Memory is that of the command's own process, and not of any that it starts."""
    start, peak, cpu_seconds = time.perf_counter(), 0, 0.0
    command = [sys.executable, "-m", "lotus_trainer", *arguments]
    with psutil.Popen(
        command, cwd=folder, env=os.environ | {"LOTUS_CACHE": str(cache)}, stdout=subprocess.DEVNULL
    ) as child:
        while child.poll() is None:
            peak, cpu_seconds = max(peak, child.memory_info().rss), sum(child.cpu_times()[:2])
            time.sleep(_SAMPLE_SECONDS)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return {"seconds": time.perf_counter() - start, "cpu_seconds": cpu_seconds, "peak_gb": peak / 1e9}


if __name__ == "__main__":
    quieten_libraries()
    main()
