"""The benchmark at a tiny size. Its checks must pass on the engine as it is, and fail on one with a fault."""

import json
import time

import pytest
import torch

from baselines.npo import NPO, NPOConfig
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.images import ImageEncoder
from lotus_trainer.engine.tree import Tree
from perf.__main__ import main
from perf.bench import cold_bench
from perf.cases import SIZES
from perf.meter import Meter
from perf.models import build, twin
from perf.plain_evaluation import PlainGenerator, Written
from perf.plain_training import PlainTrainer

CPU = torch.device("cpu")


def run(tmp_path, cases):
    status = main(["--size", "tiny", "--cases", cases, "--output", str(tmp_path / "speed.json")])
    return status, {entry["case"]: entry for entry in json.loads((tmp_path / "speed.json").read_text())}


def test_both_sides_agree_and_every_case_is_written(tmp_path):
    status, results = run(tmp_path, "train-qwen,eval-qwen,lotus-vs-npo")
    assert status == 0
    assert list(results) == ["train-qwen", "eval-qwen", "eval-batched-qwen", "lotus-vs-npo", "lotus-overhead"]
    assert all(r["ratio"] == pytest.approx(r["reference_s"] / r["ours_s"]) for r in results.values())
    assert results["eval-qwen"]["reference_questions"] == results["eval-qwen"]["questions"] > 30


@pytest.mark.parametrize("fault", ["features", "mask"])
def test_a_fault_in_the_engine_is_caught_even_at_bf16s_tolerances(tmp_path, monkeypatch, fault):
    features, seen_from = ImageEncoder.features, Tree.seen_from
    if fault == "features":
        monkeypatch.setattr(ImageEncoder, "features", lambda *given: [-one for one in features(*given)])
    else:
        monkeypatch.setattr(
            Tree, "seen_from", lambda tree: seen_from(tree).index_fill(0, torch.tensor(1), len(tree.ids))
        )
    monkeypatch.setattr("perf.training._LOSS_TOLERANCE", (0.05, 0.05))
    monkeypatch.setattr("perf.training._GRADIENT_TOLERANCE", (0.25, 0.25))
    monkeypatch.setattr("perf.evaluation._TIE", (0.25, 0.25))
    status, results = run(tmp_path, "train-llava,eval-llava")
    assert status == 1
    assert [result["agree"] for result in results.values()] == [False] * 3


def test_a_failing_case_does_not_stop_the_next(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(SIZES["tiny"], "train-llava", (lambda *_: 1 / 0, SIZES["tiny"]["train-llava"][1]))
    status, results = run(tmp_path, "train-llava,train-paper")
    assert (status, list(results)) == (1, ["train-paper"])
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_only_a_near_tie_excuses_another_answer():
    plain = PlainGenerator(*(pair := build("llava-tiny", CPU)))
    oak, pine, rose = pair[1].tokenizer.convert_tokens_to_ids(["Oak", "Pine", "Rose"])
    logits = torch.randn(2, 512, generator=torch.Generator().manual_seed(0))
    logits[:, oak], logits[1, pine], logits[1, rose] = 9.0, 8.99, 5.0
    written = Written("Oak Oak", [oak, oak], logits)
    assert plain.shortfall(written, "Oak Oak") == 0
    assert 0 < plain.shortfall(written, "Oak Pine") < 0.02
    assert all(plain.shortfall(written, other) > 3 for other in ("Oak Rose", "Pine Pine", "Oak", ""))


def test_the_plain_npo_has_the_gradient_of_ours():
    model, processor = build("llava-tiny", CPU)
    with cold_bench(SIZES["tiny"]["train-llava"][1], model, processor) as bench:
        split = bench.data.training()
        args = NPOConfig(output_dir=str(bench.folder), bf16=False, views=1, phrasings=1, num_train_epochs=1)
        ours = NPO(twin(model), args, split.forget, split.retain, processor)
        plain = PlainTrainer(twin(model), processor, ours.model.active_peft_config, rows=2, beta=args.beta)
        weights = [weight for weight in ours.model.parameters() if weight.requires_grad]
        for own, other in zip(weights, plain.weights, strict=True):
            other.data.copy_(own.data.normal_(std=0.03))
        batch = {"forget": list(ours.reference)[::5], "retain": examples_of(split.retain)[::16]}
        ours.compute_loss(ours.model, batch).backward()
        plain.backward(batch, {p: p.open() for subject in split.subjects for p in subject.pictures})
    torch.testing.assert_close([w.grad for w in weights], [w.grad for w in plain.weights], atol=1e-4, rtol=1e-3)


def test_an_inner_side_stops_the_outer_clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    meter = Meter(CPU)
    with meter.side("ours"):
        now[0] += 1
        with meter.side("reference"):
            now[0] += 10
        now[0] += 2
    assert {name: account.seconds for name, account in meter.accounts.items()} == {"ours": 3, "reference": 10}


def test_the_backward_pass_counts_from_the_first_block_that_trains():
    model, _ = build("llava-tiny", CPU)
    blocks, meter = model.requires_grad_(False).model.language_model.layers, Meter(CPU)
    blocks[1].self_attn.q_proj.requires_grad_()
    with meter.watching(model), meter.side("ours"):
        model(input_ids=torch.full((1, 7), 20))
    block, head = 4 * 64 * 64 + 3 * 64 * 128, 64 * 512
    assert meter.accounts["ours"].flops == 2 * 7 * (block + 2 * block + 2 * head)
