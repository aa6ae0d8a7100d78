"""Options under which every method runs on a tiny model in a moment, and ways to read a run."""

import json

from safetensors.torch import load_file

from lotus_trainer import list_methods

METHODS = list_methods()
QUICK = {"max_steps": 3, "logging_steps": 1, "warmup_steps": 0, "save_strategy": "no"}
SGD = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "dtype": "float32"}


def quick(method, model):
    if method.startswith(("lotus", "refusal")):
        return QUICK | {"strangers": 2, "identity_threshold": 0.1}
    own = {
        "rmu": {"layer": 0, "steering": 20},
        "retrain": {"base_model": str(model)},
        "manu": {"prune_percent": 10},
        "manu-official": {"prune_percent": 10},
    }
    return (
        QUICK
        | own.get(method, {})
        | ({"retain_weight": 1} if method in ("grad-diff", "npo", "rmu") else {})
        | ({"beta": 1} if method == "kl-min" else {})
    )


def record(folder):
    return json.loads((folder / "run.json").read_text())


def as_stored_by_0_3(settings):
    return {name: value for name, value in settings.items() if name not in ("keep_general", "restraint_margin")}


def samples_in(folder, **wanted):
    samples = map(json.loads, (folder / "samples.jsonl").read_bytes().splitlines())
    return [sample for sample in samples if sample.items() >= wanted.items()]


def weights(folder):
    """An export has the published names for LLaVA's tower, and a model saved by transformers 5 has not."""
    stored = load_file(folder / "model.safetensors")
    return {name.replace("vision_tower.vision_model.", "vision_tower."): weight for name, weight in stored.items()}


def largest_change(before, after):
    return max(float((before[name].float() - after[name].float()).abs().max()) for name in before)
