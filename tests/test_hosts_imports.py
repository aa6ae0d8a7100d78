"""The hosts' environments have few of our libraries."""

import subprocess
import sys
from pathlib import Path

# Neither host's requirements bring these, and nor does the install in docs/harnesses.md.
ABSENT = ("trl", "peft", "deepspeed", "torchvision", "openai", "optuna", "matplotlib", "rich")


def test_the_command_and_the_adapter_import_without_them():
    code = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT}))
import lotus_trainer.cli.main, lotus_trainer.hosts.trainer
lotus_trainer.cli.main.build_parser().parse_args(["host", "src/train.py", "--config-name=unlearn.yaml"])
assert "lotus_trainer.engine.engine" not in sys.modules, "the engine needs transformers 5"
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
