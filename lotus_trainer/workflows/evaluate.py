"""`lotus evaluate`."""

from pathlib import Path
from typing import Any

from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.population import Population
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.evaluation.probes import make_probes
from lotus_trainer.evaluation.runner import MAX_NEW_TOKENS, answer_probes, compare_answers, visual_requests
from lotus_trainer.evaluation.scoring import summarise
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.files import FORMAT_VERSION, digest, write_json, write_json_lines
from lotus_trainer.workflows.ask import load_engine
from lotus_trainer.workflows.demo_assets import inputs_or_demo
from lotus_trainer.workflows.folder import choose_folder, locked, refuse_products
from lotus_trainer.workflows.lineage import Lineage
from lotus_trainer.workflows.runs import Stopwatch, library_versions

_PRODUCTS = ("results.json", "samples.jsonl")


def evaluate(
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    vanilla: str | Path | None = None,
    processor: str | Path | None = None,
    forget_ratio: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Measure a model, as loaded from its files, on held-out views and phrasings. Returns results.json's content.

    With `vanilla`, the model from before unlearning, perception is also measured without labels.
    """
    folder, timed = choose_folder(output_dir, "evaluation", _PRODUCTS, overwrite), Stopwatch()
    model, data, forget_ratio = inputs_or_demo(model, data, forget_ratio)
    with timed("checks"):
        benchmark = Benchmark.find(data, forget_ratio)
        training = benchmark.training()
        if lineage := Lineage.of(model):
            lineage.check_evaluated(training)
            training = lineage.applied_to(training)
        held_out, population = benchmark.held_out(training), Population(training.subjects)
        probes, skipped = make_probes(training, held_out, population)
        checkpoint = Checkpoint.find(model, processor)
        reference = Checkpoint.find(vanilla, processor) if vanilla else None
        Prompter(checkpoint.family, checkpoint.load_processor()).check(probe.request for probe in probes)
    with locked(folder):
        if not overwrite:
            refuse_products(folder, _PRODUCTS)
        with timed("answers"):
            visual = visual_requests(held_out.forget) if reference else []
            before = load_engine(reference).generate(visual, MAX_NEW_TOKENS) if reference else []
            engine = load_engine(checkpoint)
            samples = list(answer_probes(engine, probes, population, {s.id: s.name for s in training.subjects}))
            samples += compare_answers(visual, engine.generate(visual, MAX_NEW_TOKENS), before)
        results = {
            "format_version": FORMAT_VERSION,
            "folder": str(folder),
            "model": {"source": str(model), "digest": checkpoint.digest()},
            "data": {
                "source": str(data),
                "forget_ratio": benchmark.forget_ratio,
                "digest": digest(training),
                "held_out_digest": digest(held_out),
            },
            "metrics": summarise(samples),
            "skipped": dict(skipped),
            "answers_cut_short": sum(not sample["finished"] for sample in samples),
            "seconds": timed.seconds,
            "versions": library_versions(),
        }
        write_json_lines(folder / "samples.jsonl", samples)
        write_json(folder / "results.json", results)
    return results
