"""`lotus demo`."""

import sys
from pathlib import Path

from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.files import staged
from lotus_trainer.workflows.demo_assets import demo_data, demo_vanilla
from lotus_trainer.workflows.evaluate import evaluate
from lotus_trainer.workflows.folder import choose_folder, locked
from lotus_trainer.workflows.train import unlearn


def demo(output_dir: str | Path | None = None, *, seed: int = 0, overwrite: bool = False) -> Path:
    """Teach a pretrained model twenty people, make it forget five, and measure both models.

    Returns the folder of the LOTUS run. Vanilla's results are in its `vanilla/`.
    """
    folder = choose_folder(output_dir, "demo", ["run.json", "model", "results.json", "vanilla", "portraits"], overwrite)
    with locked(folder):
        _run(folder, seed)
    return folder


def _run(folder: Path, seed: int) -> None:
    _announce(1, "Making twenty fictitious people")
    data = demo_data(seed)
    _announce(2, "The vanilla model, which knows them all")
    vanilla = demo_vanilla(seed)
    evaluate(vanilla, data, folder / "vanilla", tasks="forgetting", overwrite=True)
    _announce(3, "Forgetting five of them with LOTUS")
    unlearn("lotus", vanilla, data, folder, overwrite=True)
    _announce(4, "Checking the exported model on new views and phrasings")
    evaluate(folder, data, folder, tasks="forgetting", overwrite=True)
    _save_portraits(data, folder / "portraits")


def _announce(step: int, title: str) -> None:
    print(f"[{step}/4] {title}", file=sys.stderr)


def _save_portraits(data: Path, folder: Path) -> None:
    """The held-out views as files, to try with `lotus ask`."""
    benchmark = Benchmark.find(data)
    training = benchmark.training(with_pixels=lambda _: False)
    forgotten = {subject.id for subject in training.forget}
    with staged(folder) as draft:
        draft.mkdir()
        for subject in benchmark.held_out(training):
            split = "forget" if subject.id in forgotten else "retain"
            (draft / f"{split}-{subject.id}.png").write_bytes(subject.pictures[0].data)
