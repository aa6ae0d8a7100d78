"""The hosts' environments have an older Python, and few of our libraries."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Neither host's requirements bring these, and nor does the install in docs/harnesses.md.
ABSENT = ("trl", "peft", "deepspeed", "torchvision", "openai", "optuna", "matplotlib", "rich")
IMPORT_AS_IN_A_HOST = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT}))
import lotus_trainer.cli.main, lotus_trainer.hosts.launch, lotus_trainer.hosts.trainer
lotus_trainer.cli.main.build_parser().parse_args(["host", "src/train.py", "--config-name=unlearn.yaml"])
for name, module in list(sys.modules.items()):
    if name.startswith(("lotus_trainer", "baselines", "benchmark_configs")):
        print(module.__file__)
"""


@pytest.fixture(scope="module")
def imported():
    done = subprocess.run([sys.executable, "-c", IMPORT_AS_IN_A_HOST], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [Path(line) for line in done.stdout.splitlines()]


def test_the_command_and_the_adapter_import_without_them(imported):
    assert ROOT / "lotus_trainer/hosts/trainer.py" in imported
    assert ROOT / "lotus_trainer/engine/engine.py" not in imported, "the engine needs transformers 5"


def test_the_linter_holds_all_that_they_import_to_python_311(imported):
    for path in imported:
        command = [sys.executable, "-m", "ruff", "check", "--stdin-filename", path]
        done = subprocess.run(command, input="type Newer = int\n", cwd=ROOT, capture_output=True, text=True)
        assert "on Python 3.11" in done.stdout, f"add {path} to per-file-target-version in pyproject.toml"
