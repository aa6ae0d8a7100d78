"""`python -m perf`: run the cases, print each, and keep speed.json up to date after each."""

import argparse
import gc
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lotus_trainer.process import quieten_libraries, reuse_freed_memory
from perf.results import OUT, line


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m perf", description="Time lotus-trainer beside plain loops.")
    parser.add_argument("--size", choices=["cpu", "7b", "tiny"], default="cpu", help="7b needs an 80 GB GPU.")
    parser.add_argument("--cases", help="Names with commas between. Default: all of that size.")
    parser.add_argument("--whole", action="store_true", help="The references run all of the work, and no sample.")
    parser.add_argument("--output", type=Path, default=OUT / "speed.json")
    options = parser.parse_args(argv)

    # transformers reads its verbosity when it is first imported.
    import torch

    from lotus_trainer.files import write_json
    from perf.cases import SIZES, measure
    from perf.models import build
    from perf.warmup import warm_up

    cases = SIZES[options.size]
    chosen = options.cases.split(",") if options.cases else list(cases)
    if unknown := [case for case in chosen if case not in cases]:
        parser.error(f"there is no case {unknown[0]} at this size. Choose from {', '.join(cases)}.")
    if options.size == "7b" and not torch.cuda.is_available():
        parser.error("--size 7b needs a GPU. --size tiny runs the same code on a CPU.")
    device = torch.device("cuda" if torch.cuda.is_available() and options.size != "cpu" else "cpu")
    # cuDNN's attention plans anew for every length, which would be most of a reference's decoding.
    torch.backends.cuda.enable_cudnn_sdp(False)
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    print(f"{hardware}; torch {torch.__version__}. Peak memory is ours and the reference's, beyond the weights.")

    loaded: dict[str, tuple[Any, Any]] = {}
    results: list[dict[str, Any]] = []
    failed = []
    for case in chosen:
        (run, workload), start = cases[case], time.perf_counter()
        workload = replace(workload, stride=1) if options.whole else workload
        try:
            if workload.model not in loaded:
                loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()
            if not loaded:
                loaded[workload.model] = build(workload.model, device)
                warm_up(workload, *loaded[workload.model])
                gc.collect()
            found = measure(case, run, workload, *loaded[workload.model])
        except Exception:
            traceback.print_exc()
            failed.append(case)
            continue
        results += [result | {"hardware": hardware, "case_s": time.perf_counter() - start} for result in found]
        failed += [result["case"] for result in found if not result.get("agree", True)]
        write_json(options.output, results)
        print("\n".join(map(line, found)), flush=True)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    quieten_libraries()
    reuse_freed_memory()
    sys.exit(main())
