"""A command in a process of its own, so that its memory is freed and its crash is survived."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.process import quieten_libraries, reuse_freed_memory


def run_in_child(function: Any, ranks: int | None, /, **arguments: Any) -> None:
    """Call it with arguments that JSON can hold. With `ranks`, it runs on that many, where training uses ZeRO-3."""
    from lotus_trainer.training.launch import single_process_environment

    with TemporaryDirectory() as scratch:
        call, failure = Path(scratch, "call.json"), Path(scratch, "failure.txt")
        call.write_text(json.dumps([function.__module__, function.__name__, arguments], default=str))
        command = [sys.executable, "-m", *(_launcher(ranks) if ranks else ()), __name__, str(call)]
        status = subprocess.run(command, env=single_process_environment(), stdout=subprocess.DEVNULL).returncode
        if failure.is_file():
            raise LotusError(failure.read_text(encoding="utf-8"))
    if status:
        raise LotusError(f"Its process ended with status {status}. A process that runs out of memory ends with -9.")


def _launcher(ranks: int) -> list[str]:
    """torchrun finds a free port and keeps to CUDA_VISIBLE_DEVICES, where `deepspeed --num_gpus` does neither."""
    return ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", "--module"]


def _serve(call: Path) -> None:
    quieten_libraries()
    reuse_freed_memory()
    module, name, arguments = json.loads(call.read_bytes())
    try:
        getattr(import_module(module), name)(**arguments)
        import_module("lotus_trainer.ranks").leave()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        expected = isinstance(error, LotusError)
        message = str(error) if expected else f"{type(error).__name__}: {first_line(error)}."
        call.with_name("failure.txt").write_text(message, encoding="utf-8")
        if not expected:
            raise
        sys.exit(2)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
