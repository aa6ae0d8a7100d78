"""Two ranks under real ZeRO-3, and accumulation, against one plain process. One launch runs every case."""

import json
from pathlib import Path

import pytest
import torch
from cases import METHODS, SGD, largest_change, quick, record, weights
from launching import accelerate, deepspeed
from torch.testing import assert_close

from lotus_trainer import unlearn
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.plain import PlainScorer

pytest.importorskip("deepspeed")

# A question a rank, drawn independently, so that a rank often has text alone.
SCATTERED = {"per_device_train_batch_size": 2, "questions_per_image": 1, "retain_ratio": 1, "max_steps": 8, "seed": 1}
VISION = SCATTERED | {"train_projector": True, "learning_rate": 0.02}
ADAM = {"optim": "adamw_torch", "learning_rate": 1e-3, "max_grad_norm": 1, "lora_dropout": 0.1, "max_steps": 5}
# The name of a case: its method, family and options.
CASES = {method: (method, "qwen2_vl", {}) for method in METHODS} | {
    "full": ("kl-min", "idefics3", {"tuning": "full"}),
    "full rmu": ("rmu", "llava", {"tuning": "full", "learning_rate": 0.01}),
    "offload": ("npo", "llava", {"offload": "all"}),
    "accumulated": ("lotus", "llava", {"gradient_accumulation_steps": 2, "activation_checkpointing": True}),
    "cone and curvature": ("lotus", "idefics3", {"pruning_loss": "cone", "learn_curvature": True}),
    "text rows in transport": ("lotus-paper", "llava", SCATTERED | {"text_rows": True, "learn_curvature": True}),
    "projector": ("ga", "idefics3", VISION),
    "tower": ("ga", "llava", VISION | {"train_tower": True}),
    # As on two nodes, of which only the first has seen the pictures.
    "tower, cached on one rank": ("ga", "llava", VISION | {"train_tower": True}),
    "full tower": ("grad-diff", "qwen2_vl", VISION | {"train_tower": True, "tuning": "full"}),
    # 252 questions an epoch do not divide by 50.
    "short batch": ("ga", "llava", {"per_device_train_batch_size": 50, "max_steps": -1, "num_train_epochs": 1.2}),
}
# These differ from one process by dropout or by rounding.
OTHERS = {
    "unbroken": ("lotus", "llava", ADAM | {"learn_curvature": True}),
    "resumed": ("lotus", "llava", ADAM | {"learn_curvature": True, "save_strategy": "steps", "interrupt_at": 3}),
    "bf16": ("ga", "llava", ADAM | {"tuning": "full", "learning_rate": 1e-5, "dtype": "bfloat16"}),
}


@pytest.fixture(scope="module")
def options_of(tiny_folders, data):
    def options_of(case):
        method, family, own = (CASES | OTHERS)[case]
        inputs = {"method": method, "model": str(tiny_folders[family]), "data": str(data), "use_cpu": True}
        return inputs | quick(method, tiny_folders[family]) | SGD | {"per_device_train_batch_size": 6} | own

    return options_of


@pytest.fixture(scope="module")
def sharded(options_of, tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("ranks"), []
    for case in CASES | OTHERS:
        options = options_of(case)
        options["per_device_train_batch_size"] //= 2
        cases.append(options | {"output_dir": str(folder / case)})
        if case.endswith("cached on one rank"):
            cases[-1]["second_cache"] = str(folder / "second cache")
    (folder / "cases.json").write_text(json.dumps(cases))
    launcher = ["--num_gpus", 2, "--master_addr", "127.0.0.1"]
    deepspeed(launcher, [folder / "cases.json"], folder, 900, Path(__file__).with_name("run_cases.py"))
    return folder


def notes(folder):
    return [torch.load(folder / f"rank-{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_and_accumulation_give_one_processs_weights(case, sharded, options_of, tmp_path):
    options = options_of(case) | {"offload": "none"}
    expected = weights(unlearn(output_dir=tmp_path / "plain", **options) / "model")
    assert largest_change(weights(Path(options["model"])), expected) > 2e-3
    run = record(sharded / case)
    assert (run["zero_stage"], run["ranks"]) == (None if case.startswith("manu") else 3, 2)
    assert_close(weights(sharded / case / "model"), expected, atol=1e-4, rtol=0)

    if case in METHODS and case != "lotus-paper":
        options |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 3}
        assert_close(weights(unlearn(output_dir=tmp_path / "parts", **options) / "model"), expected, atol=1e-4, rtol=0)


def test_ranks_draw_different_retain_samples(sharded):
    for first, second in zip(*(rank["batches"] for rank in notes(sharded / "grad-diff")), strict=True):
        assert len(first["retain"]) == len(second["retain"]) == 3
        assert not {text for text, _ in first["retain"]} & {text for text, _ in second["retain"]}


@pytest.mark.parametrize("case", ["projector", "tower", "full tower", "text rows in transport"])
def test_those_cases_had_a_step_with_an_image_on_one_rank_only(sharded, case):
    sides = ["forget"] if "transport" in case else ["forget", "retain"]
    first, second = (
        [any(shown for side in sides for _, shown in batch[side]) for batch in rank["batches"]]
        for rank in notes(sharded / case)
    )
    assert first != second


@pytest.mark.parametrize("case", ["lotus", "full", "offload", "tower", "full tower"])
@torch.no_grad()
def test_the_export_has_the_sharded_models_logits(sharded, case, split, load):
    scored = PlainScorer(*load(sharded / case)).score(examples_of(split.forget)[::40], distributions=True)
    exported = torch.cat([one.distributions for one in scored])
    assert_close(exported, notes(sharded / case)[0]["distributions"], atol=1e-4, rtol=1e-5)


def test_a_sharded_run_resumes_to_the_same_weights(sharded):
    assert [len(rank["batches"]) for rank in notes(sharded / "resumed")] == [2, 2]
    assert largest_change(weights(sharded / "resumed/model"), weights(sharded / "unbroken/model")) == 0


@pytest.mark.parametrize("launched", [True, False])
def test_small_steps_in_bf16_reach_nearly_every_weight(sharded, launched, options_of, tmp_path):
    options = options_of("bf16")
    folder = sharded / "bf16" if launched else unlearn(output_dir=tmp_path, **options)
    before, after = weights(Path(options["model"])), weights(folder / "model")
    for name in before:
        if "vis" in name:
            assert torch.equal(after[name], before[name])
        elif "mlp" in name:
            moved = (after[name] - before[name]).abs()
            assert ((moved > 0) & (moved < 1e-4)).float().mean() > 0.95


def test_accelerate_launches_the_same_zero3_run(sharded, options_of, tmp_path):
    options = options_of("npo") | {"per_device_train_batch_size": 3, "output_dir": tmp_path}
    accelerate([f"--{name}={value}" for name, value in options.items()], cwd=tmp_path)
    assert (record(tmp_path)["zero_stage"], record(tmp_path)["ranks"]) == (3, 2)
    assert_close(weights(tmp_path / "model"), weights(sharded / "npo/model"), atol=1e-6, rtol=0)
