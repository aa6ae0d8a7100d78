"""For a launcher: run every case of a JSON file in one process group, since a launch takes longer than a run."""

import json
import os
import sys
from pathlib import Path

import torch
from cases import record

from lotus_trainer import UnlearnTrainer, unlearn
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.records import examples_of
from lotus_trainer.ranks import leave


class Interrupted(Exception):
    pass


def watch(notes, stop_at):
    """Note this rank's batches, and the trained model's scores while it is still sharded."""
    prepare, step, save = UnlearnTrainer._prepare_frozen, UnlearnTrainer.training_step, UnlearnTrainer.save_model

    def prepare_frozen(self, processor):
        # Otherwise a rank whose cache lacked one would run the sharded tower alone.
        self.engine.images.pin(probe.picture for probe in notes["probes"])
        prepare(self, processor)

    def training_step(self, model, inputs, *arguments):
        if stop_at and self.state.global_step == stop_at[0]:
            stop_at.clear()
            raise Interrupted
        notes["batches"].append({side: [[repr(e), bool(e.picture)] for e in rows] for side, rows in inputs.items()})
        return step(self, model, inputs, *arguments)

    def save_model(self, output_dir=None, _internal_call=False):
        if not _internal_call:
            self.model.eval()
            with torch.no_grad():
                scored = self.engine.through(self.model_wrapped).score(notes["probes"], distributions=True)
            notes["distributions"] = torch.cat([one.distributions for one in scored])
        save(self, output_dir, _internal_call)

    UnlearnTrainer._prepare_frozen = prepare_frozen
    UnlearnTrainer.training_step, UnlearnTrainer.save_model = training_step, save_model


if __name__ == "__main__":
    notes, stop_at = {}, []
    watch(notes, stop_at)
    cache = os.environ["LOTUS_CACHE"]
    for case in json.loads(Path(sys.argv[-1]).read_text()):
        print("Case", case["output_dir"], flush=True)
        os.environ["LOTUS_CACHE"] = (cache, case.pop("second_cache", cache))[int(os.environ["RANK"])]
        probes = examples_of(Benchmark.find(case["data"]).training().forget)[::40]
        notes.clear()
        notes.update(batches=[], probes=probes)
        if "interrupt_at" in case:
            stop_at.append(case.pop("interrupt_at"))
            try:
                unlearn(**case)
            except Interrupted:
                notes["batches"].clear()
        folder = unlearn(**case)
        del notes["probes"]
        torch.save(notes | {"run": record(folder)}, folder / f"rank-{os.environ['RANK']}.pt")
    leave()
