"""`lotus demo`."""

import sys
from pathlib import Path

from lotus_trainer.data.finding import DataName
from lotus_trainer.files import read_json
from lotus_trainer.lotus.config import LotusConfig
from lotus_trainer.options import layers
from lotus_trainer.report.publish import write_report
from lotus_trainer.training.config import DATA_OPTIONS
from lotus_trainer.workflows.demo_assets import demo_data, demo_vanilla
from lotus_trainer.workflows.evaluate import evaluate
from lotus_trainer.workflows.exhibits import save_portraits, save_states
from lotus_trainer.workflows.folder import choose_folder, locked
from lotus_trainer.workflows.standings import Entry, standings
from lotus_trainer.workflows.train import unlearn
from lotus_trainer.workflows.tuning_notes import trials_behind


def demo(output_dir: str | Path | None = None, *, seed: int = 0, overwrite: bool = False) -> Path:
    """Teach a pretrained model twenty people, make it forget five, and measure both models.

    Returns the folder of the LOTUS run. It holds report.html, and vanilla's results in `vanilla/`.
    """
    products = ["run.json", "model", "results.json", "vanilla", "portraits", "report.html", "figures"]
    folder = choose_folder(output_dir, "demo", products, overwrite)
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
    corpus = DataName(data).open()
    save_portraits(corpus, folder / "portraits", forgotten=5, retained=15)
    for model, place in ((vanilla, folder / "vanilla"), (folder, folder)):
        save_states(model, None, corpus, place)
    settings = read_json(folder / "run.json")["config"]
    trials = trials_behind("lotus", layers(LotusConfig, "lotus", None), settings)
    entries = [Entry("vanilla", [folder / "vanilla"]), Entry("lotus", [folder], trials)]
    data_options = {name: settings[name] for name in DATA_OPTIONS}
    write_report(standings(folder, entries, [seed], data_options=data_options, quoted=[]), folder)


def _announce(step: int, title: str) -> None:
    print(f"[{step}/4] {title}", file=sys.stderr)
