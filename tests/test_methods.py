"""Every method by name, judged on the model that it exports."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from cases import METHODS, QUICK, largest_change, quick, record, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lotus_trainer import LotusError, finetune, unlearn
from lotus_trainer.data.records import Example, examples_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.scorer import cross_entropy
from lotus_trainer.lotus.templates import REFUSAL, REFUSAL_TEMPLATES, TEMPLATE_QUESTION


def test_the_names():
    baselines = {"ga", "grad-diff", "kl-min", "npo", "manu", "manu-official", "refusal", "retrain", "rmu"}
    ours = {"lotus", "lotus-paper", "lotus-euclidean", "lotus-no-transport", "lotus-no-pruning"}
    assert set(METHODS) == baselines | ours


@torch.no_grad()
def aim(method, engine, frozen, split):
    """The figure that each method must lower."""
    forget = [s.ask(q, picture) for s in split.forget for q, picture in s.pairs() if not q.visible][::7]
    if method in ("ga", "grad-diff", "kl-min", "npo"):
        return -cross_entropy(engine.score(forget))
    if method == "retrain":
        return cross_entropy(engine.score(examples_of(split.retain)[::11]))
    if method == "rmu":
        direction = torch.rand(48, generator=torch.Generator().manual_seed(42))
        states = torch.cat([one.states for one in engine.score(forget, layer=0)])
        return (states - 20 * direction / direction.norm()).square().mean()
    if method == "lotus-paper":
        anchors = frozen.score([Example(TEMPLATE_QUESTION, text) for text in REFUSAL_TEMPLATES])
        images = torch.stack([one.image_state for one in engine.score([e for e in forget if e.picture])])
        return torch.cdist(images, torch.stack([one.states.mean(0) for one in anchors])).mean()
    return cross_entropy(engine.score([replace(example, answer=REFUSAL) for example in forget]))


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_moves_the_export_its_own_way(method, tuning, family, tiny_folders, data, split, load, tmp_path):
    model = tiny_folders[family]
    folder = unlearn(method, model, data, tmp_path, tuning=tuning, learning_rate=3e-3, **quick(method, model))
    before, after = weights(model), weights(folder / "model")
    assert record(folder)["method"] == method
    assert before.keys() == after.keys()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    in_tower = [name for name in changed if "vis" in name]
    if method.startswith("manu"):
        assert in_tower
        assert len(in_tower) < len(changed)
        assert all(".mlp." in name and not after[name][after[name] != before[name]].any() for name in changed)
        return
    assert not in_tower
    assert any("norm" in name for name in changed) == (tuning == "full")
    frozen = Engine(*load(model))
    assert aim(method, Engine(*load(folder)), frozen, split) < aim(method, frozen, frozen, split) - 0.01


@pytest.mark.parametrize("tuning", ["lora", "full"])
@pytest.mark.parametrize("parts", [["projector"], ["tower"], ["projector", "tower"]])
def test_the_vision_parts_train_when_asked(parts, tuning, family, tiny_folders, data, load, tmp_path):
    options = QUICK | {f"train_{part}": True for part in parts}
    folder = unlearn("ga", tiny_folders[family], data, tmp_path, tuning=tuning, learning_rate=1e-2, **options)
    (before, processor), (after, _) = load(tiny_folders[family]), load(folder)
    part_of, stored = Engine(before, processor).family.part_of, before.state_dict()
    changed = {part_of(name) for name, weight in after.state_dict().items() if not torch.equal(weight, stored[name])}
    assert changed == {"language", *parts}


@pytest.mark.parametrize(
    ("method", "idle"),
    [
        ("refusal", {"pruning", "transport", "drift"}),
        ("lotus-no-pruning", {"pruning"}),
        ("lotus-no-transport", {"transport"}),
        ("lotus-euclidean", set()),
    ],
)
def test_an_ablation_drops_its_terms_and_no_other(method, idle, tiny_folders, data, tmp_path):
    run = record(unlearn(method, tiny_folders["llava"], data, tmp_path, **quick(method, None)))
    weight = {term: run["config"][f"{term}_weight"] for term in ("pruning", "transport", "refusal", "drift")}
    assert {term for term in weight if not weight[term]} == idle
    assert (run["config"]["geometry"] == "euclidean") == (method == "lotus-euclidean")
    step = run["log"][-2]
    assert step["loss"] == pytest.approx(step["retain"] + sum(weight[t] * step[t] for t in weight), rel=1e-4)


def test_curvature_is_learned_and_not_exported(tiny_folders, data, tmp_path):
    model = tiny_folders["llava"]
    folder = unlearn("lotus", model, data, tmp_path, learn_curvature=True, learning_rate=1e-2, **quick("lotus", model))
    first, *_, last = (step["curvature"] for step in record(folder)["log"][:-1])
    assert first == 1
    assert abs(last - 1) > 0.01
    assert weights(folder / "model").keys() == weights(model).keys()


def test_retrain_is_vanillas_recipe_on_vanillas_base_without_the_forgotten(tiny_folders, data, tmp_path):
    base, recipe = tiny_folders["llava"], QUICK | {"learning_rate": 2e-2, "lora_r": 4}
    vanilla = finetune(base, data, tmp_path / "vanilla", **recipe)
    expected = weights(finetune(base, data, tmp_path / "retrained", retain_only=True, **recipe) / "model")
    assert largest_change(weights(unlearn("retrain", vanilla, data, tmp_path / "run") / "model"), expected) == 0
    assert largest_change(weights(vanilla / "model"), expected) > 1e-2
    with pytest.raises(LotusError, match="--base-model"):
        unlearn("retrain", base, data, tmp_path / "unknown")


def test_each_term_reaches_the_logger(tiny_folders, data, tmp_path):
    unlearn("npo", tiny_folders["llava"], data, tmp_path, report_to="tensorboard", **QUICK)
    (events,) = tmp_path.rglob("events.*")
    logged = [event.value for event in EventAccumulator(str(events)).Reload().Scalars("train/npo")]
    assert logged == pytest.approx([step["npo"] for step in record(tmp_path)["log"][:-1]])


def test_the_manuals_third_party_method_is_listed_and_trains(tiny_folders, data, tmp_path):
    page = (Path(__file__).parents[1] / "docs/adding-a-method.md").read_text()
    package = tmp_path / "package"
    package.mkdir()
    for language, name in (("python", "shrug.py"), ("toml", "pyproject.toml")):
        (package / name).write_text(page.split(f"```{language}\n")[1].split("```")[0])
    install = ["pip", "install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", *install, package], cwd=tmp_path, check=True)

    def lotus(*arguments):
        command, environment = [sys.executable, "-m", "lotus_trainer", *arguments], {"PYTHONPATH": "site"}
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True)

    assert "shrug" in lotus("list").split()
    inputs = ["--model", tiny_folders["llava"], "--data", data, "--max-steps=3", "--logging-steps=1"]
    lotus("unlearn", "--method", "shrug", *inputs, "--retain-weight", "2")
    step = record(tmp_path / "runs/shrug")["log"][0]
    assert step["loss"] == pytest.approx(step["shrug"] + 2 * step["retain"], rel=1e-4)
    assert largest_change(weights(tiny_folders["llava"]), weights(tmp_path / "runs/shrug/model")) > 0
