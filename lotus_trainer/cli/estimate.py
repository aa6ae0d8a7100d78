"""What `--dry-run` prints."""

from typing import Any

from lotus_trainer.report.terminal import print_table
from lotus_trainer.training.launch import is_first_rank
from lotus_trainer.workflows.dry_run import dry_run


def print_estimate(method: str, **arguments: Any) -> None:
    found = dry_run(method, **arguments)
    if not is_first_rank():
        return
    print(
        f"The options and the data are in order. {method} on {found['model']}, in {found['dtype']}:\n"
        f"  {found['forget_subjects']:,} subjects to forget, {found['retain_subjects']:,} to retain, "
        f"{found['questions_per_epoch']:,} questions an epoch\n"
        f"  {found['trainable_parameters']:,} of {found['parameters']:,} parameters train\n"
        f"  up to {found['disk_bytes'] / 1e9:,.1f} GB of disk, and {found['cache_bytes'] / 1e9:,.1f} GB in the cache"
    )
    rows = [
        [ranks, one["steps"], *(f"{one[key] / 1e9:,.1f}" for key in ("device_bytes", "host_bytes"))]
        for ranks, one in found["devices"].items()
    ]
    print_table(["GPUs", "Steps", "GB on each (estimate)", "GB of CPU memory (estimate)"], rows)
