"""`lotus compare` on a tiny model, and the page that it writes."""

import csv
import json
import os
import shutil

import numpy as np
import pytest
import torch
from cases import largest_change, record, samples_in, weights

from lotus_trainer import LotusError, compare, evaluate, finetune, unlearn
from lotus_trainer.cli.main import main
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.evaluation.audit.figures import audit_figures
from lotus_trainer.evaluation.metrics import summarise
from lotus_trainer.evaluation.pooling import pooled, widened
from lotus_trainer.report.paper import quoted_rows
from lotus_trainer.workflows.child import run_in_child
from lotus_trainer.workflows.contestant import Terms

FAST = {"max_steps": 2, "logging_steps": 1, "warmup_steps": 0, "views": 3}
SHORT = {"tasks": "forgetting", "audit": False} | FAST


def test_a_comparison_shows_every_method_and_the_one_that_failed(comparison):
    folder, results = comparison
    rows = {row["method"]: row for row in results["rows"]}
    assert list(rows) == ["vanilla", "lotus", "rmu", "refusal", "npo", "retrain"]
    assert "blocks are 0 to 1" in rows["rmu"]["failed"]
    assert json.loads((folder / "results.json").read_text()) == results
    for name in ("table.md", "table.tex", "table.csv", "report.html"):
        text = (folder / name).read_text()
        assert "LOTUS (modified)" in text and "blocks are 0 to 1" in text
    run = record(folder / "seed-0/lotus")
    assert (rows["lotus"]["steps"], rows["lotus"]["trainable_parameters"]) == (2, run["trainable_parameters"])
    names = {
        f"{name}.{kind}" for name in ("tradeoff", "losses", "tsne", "geometry", "layers") for kind in ("png", "pdf")
    }
    assert {path.name for path in (folder / "figures").iterdir()} == names


def test_a_row_holds_what_evaluate_alone_measures(comparison, data, tmp_path):
    folder, results = comparison
    alone = evaluate(folder / "seed-0/npo", data, tmp_path, tasks=results["tasks"], audit=True)
    (row,) = (row for row in results["rows"] if row["method"] == "npo")
    assert row["metrics"] == alone["metrics"]
    assert row["runs"][0]["verdicts"] == alone["audit"]["verdicts"]
    assert row["audit"].items() >= alone["audit"]["figures"]["model"].items()
    table = list(csv.DictReader((folder / "table.csv").read_text(encoding="utf-8-sig").splitlines()))
    (cell,) = (c for c in table if (c["method"], c["group"], c["figure"]) == ("NPO", "Forgotten people", "Forced leak"))
    expected = alone["metrics"]["forget"]["forced_leak"]["all"]
    assert [float(cell[key]) for key in ("value", "low", "high")] == pytest.approx(
        [100 * expected[key] for key in ("value", "low", "high")]
    )


def test_finished_runs_are_skipped_and_others_refused(tiny_folders, data, tmp_path, in_process, no_figures):
    inputs = (tiny_folders["llava"], data, tmp_path / "out")
    first = compare("ga", *inputs, discard_weights=True, **SHORT)
    assert not (tmp_path / "out/seed-0/ga/model").exists()
    in_process.clear()
    again = compare("ga,npo", *inputs, **SHORT)
    assert again["rows"][:2] == first["rows"]
    assert [call.get("method") for call in in_process] == ["npo", None]

    for change, message in [
        ({"protocol": "official"}, "protocol strict, not official"),
        ({"max_steps": 3}, "max_steps 2, not 3"),
        ({"audit": True}, "audit False, not True"),
    ]:
        with pytest.raises(LotusError, match=message):
            compare("ga,npo", *inputs, **SHORT | change)
    with pytest.raises(LotusError, match="other content in the model"):
        compare("ga", tiny_folders["idefics3"], *inputs[1:], **SHORT)
    assert len(in_process) == 2

    in_process.clear()
    compare("ga,npo", *inputs, overwrite=True, **SHORT | {"protocol": "official"})
    # Only the run whose weights were discarded trains again.
    assert [call.get("method") for call in in_process] == [None, "ga", None, None]


def test_results_of_other_data_never_join_a_table(comparison, tiny_folders, edit, data_copy, tmp_path):
    edit("Test_Set", lambda rows: rows[0]["Generation_Task"].pop())
    folder = shutil.copytree(comparison[0], tmp_path / "out")
    with pytest.raises(LotusError, match="other content in the data"):
        compare("npo", tiny_folders["idefics3"], data_copy, folder, tasks=comparison[1]["tasks"], **FAST)


def test_an_audit_that_checked_relearning_once_is_refused_or_made_again(
    comparison, tiny_folders, data, tmp_path, in_process, no_figures, monkeypatch
):
    folder = shutil.copytree(comparison[0], tmp_path / "out")
    stored = json.loads((path := folder / "seed-0/npo/results.json").read_text())
    del stored["relearning_checks"]
    path.write_text(json.dumps(stored))
    inputs, options = ("npo", tiny_folders["idefics3"], data, folder), FAST | {"tasks": comparison[1]["tasks"]}
    with pytest.raises(LotusError, match="relearning checks 1, not 8"):
        compare(*inputs, **options)
    # Nothing trains, so no room for weights is asked for.
    usage = shutil.disk_usage(tmp_path)._replace(free=1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert compare(*inputs, overwrite=True, **options)["relearning_checks"] == 8
    assert [call.get("method") for call in in_process] == [None]
    assert json.loads(path.read_text())["relearning_checks"] == 8


def test_seeds_train_apart_and_pool(tiny_folders, data, tmp_path, in_process, no_figures):
    results = compare("ga", tiny_folders["llava"], data, tmp_path, seeds="0,1", learning_rate=0.05, **SHORT)
    vanilla, row = results["rows"]
    assert largest_change(*(weights(tmp_path / f"seed-{seed}/ga/model") for seed in (0, 1))) > 0
    pooled_leak, *single = (part["metrics"]["forget"]["forced_leak"]["all"] for part in (row, *row["runs"]))
    assert pooled_leak["value"] == pytest.approx(np.mean([one["value"] for one in single]))
    assert pooled_leak["high"] >= max(one["high"] for one in single) and pooled_leak["people"] == 2
    assert vanilla["metrics"] == json.loads((tmp_path / "vanilla/results.json").read_text())["metrics"]


def test_pooled_membership_is_the_mean_of_each_seeds_whatever_their_scales():
    rng, runs = np.random.default_rng(0), []
    for offset, gap in ((0, 1.0), (50, 0.3)):
        losses = {"forget": rng.normal(offset - gap, 1, 20), "never_trained": rng.normal(offset, 1, 30)}
        runs.append(
            [
                {"model": "model", "task": "membership", "split": split, "subject": f"{split}{n}"}
                | {"scores": dict.fromkeys(("loss", "zlib", "min_k", "min_k_plus_plus"), loss)}
                for split, values in losses.items()
                for n, loss in enumerate(values)
            ]
        )
    together = audit_figures(pooled(runs, same_people=False), [])["auc_loss"]
    apart = [audit_figures(run, [])["auc_loss"]["value"] for run in runs]
    assert (together["value"], together["people"]) == (pytest.approx(np.mean(apart), abs=0.01), 100)


def test_asking_the_same_people_again_narrows_no_interval(comparison):
    samples = samples_in(comparison[0] / "seed-0/lotus", model="model", task="forgetting")
    once = summarise(samples)
    thrice = widened(summarise(pooled([samples] * 3, same_people=True)), [once] * 3)
    assert thrice["retain"]["recall"]["all"]["high"] == once["retain"]["recall"]["all"]["high"] > 0


def test_every_method_gets_the_same_data():
    terms = Terms.of("llava-forget5", {"phrasings": "2"})
    for method in ("lotus", "lotus-paper", "ga", "manu"):
        settings = terms.contestant(method).settings
        shared = {"views": 12, "phrasings": 2, "text_rows": False, "keep_perception": True, "keep_general": True}
        assert settings.items() >= shared.items()


def test_retrain_repeats_vanillas_training_whatever_the_others_get(
    tiny_folders, data, tmp_path, in_process, no_figures
):
    vanilla = finetune(tiny_folders["llava"], data, tmp_path / "vanilla", max_steps=1, views=4, learning_rate=0.02)
    (config := tmp_path / "own.yaml").write_text("views: 6\nmethods:\n  retrain:\n    lora_r: 2\n")
    compare("retrain", vanilla, data, tmp_path / "out", config=config, phrasings=1, learning_rate=0.5, **SHORT)
    used = record(tmp_path / "out/seed-0/retrain")["config"]
    assert [used[k] for k in ("max_steps", "views", "phrasings", "learning_rate", "lora_r")] == [1, 4, 3, 0.02, 2]
    with pytest.raises(LotusError, match="lies inside"):
        compare("retrain", tmp_path / "out/seed-0/retrain", data, tmp_path / "out", overwrite=True, **SHORT)


def test_a_second_request_can_be_compared(tiny_folders, data, tmp_path, in_process, no_figures):
    first = unlearn("ga", tiny_folders["llava"], data, tmp_path / "first", **FAST)
    retained = sorted(subject.id for subject in Benchmark.find(data).training().retain)
    Benchmark.find(data).write_subset(retained[:1], retained[1:], tmp_path / "second")
    rows = compare("ga", first, tmp_path / "second", tmp_path / "out", **SHORT)["rows"]
    assert [row["metrics"]["forget"]["leak"]["all"]["people"] for row in rows] == [1, 1]


def test_ranks_share_a_fixed_global_batch():
    for batch, steps, ranks in [(6, 1, 2), (6, 1, 3), (2, 4, 8), (4, 3, 6), (1, 4, 2)]:
        flags = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": steps}
        split = Terms.of(None, flags).contestant("npo").options_on(ranks, {})
        assert split["per_device_train_batch_size"] * split["gradient_accumulation_steps"] * ranks == batch * steps
        assert split["per_device_train_batch_size"] <= batch
    with pytest.raises(LotusError, match="batch of 8 cannot be shared equally by 3"):
        Terms.of(None, {}).contestant("npo").options_on(3, {})


def test_two_ranks_in_real_processes_train_what_one_does(comparison, tiny_folders, data, tmp_path, monkeypatch):
    pytest.importorskip("deepspeed")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    flags = ["--methods", "npo", "--model", tiny_folders["idefics3"], "--data", data, "--output-dir", tmp_path]
    flags += ["--num-gpus", 2, "--tasks", "forgetting", "--no-audit", *(f"--{k}={v}" for k, v in FAST.items())]
    assert main(["compare", *map(str, flags)]) == 0
    run = record(tmp_path / "seed-0/npo")
    assert (run["ranks"], run["zero_stage"], run["config"]["per_device_train_batch_size"]) == (2, 3, 4)
    alone = record(comparison[0] / "seed-0/npo")
    assert [step["loss"] for step in run["log"][:2]] == pytest.approx([step["loss"] for step in alone["log"][:2]], 1e-3)


def test_a_child_that_dies_is_a_failure_with_its_cause():
    with pytest.raises(LotusError, match="status -6"):
        run_in_child(os.abort, None)
    with pytest.raises(LotusError, match="The paper has llava and qwen"):
        run_in_child(quoted_rows, None, model="gpt", protocol="official")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "lotus,npoo"}, "Did you mean npo"),
        ({"methods": " , "}, "--methods is empty"),
        ({"seeds": "0,x"}, "whole numbers"),
        ({"seed": 1}, "takes --seeds"),
        ({"beta": 1}, "For lotus: There is no option 'beta'"),
        ({"learning_rate": 0}, "For lotus: learning_rate is 0"),
        ({"quote_paper": "llava"}, "--protocol official"),
        ({"num_gpus": 0}, "--num-gpus is 0"),
        ({"num_gpus": 3}, "cannot be shared equally"),
    ],
)
def test_bad_options_are_refused_before_any_run(options, message, tiny_folders, data, tmp_path, in_process):
    with pytest.raises(LotusError, match=message):
        compare(model=tiny_folders["llava"], data=data, output_dir=tmp_path, **options)
    assert not in_process


def test_a_small_disk_and_anothers_folder_are_refused(tiny_folders, data, tmp_path, in_process, monkeypatch):
    size = (tiny_folders["llava"] / "model.safetensors").stat().st_size
    usage = shutil.disk_usage(tmp_path)._replace(free=3 * size)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(LotusError, match=r"6 runs to train .* --discard-weights"):
        compare(model=tiny_folders["llava"], data=data, output_dir=tmp_path)
    (tmp_path / "table.csv").write_text("mine")
    (tmp_path / "seed-1").mkdir()
    with pytest.raises(LotusError, match="no comparison wrote"):
        compare(model=tiny_folders["llava"], data=data, output_dir=tmp_path, discard_weights=True)
    assert not in_process


def test_every_blocks_state_is_what_that_layer_alone_gives(tiny_folders, family, load, data):
    model, processor = load(tiny_folders[family])
    engine, examples = Engine(model, processor), examples_of(Benchmark.find(data).training().forget)[:4]
    with torch.no_grad():
        stacked, *single = (engine.score(examples, layer) for layer in ("all", 0, 1, None))
    for one, *layers in zip(stacked, *single, strict=True):
        assert torch.equal(one.states, torch.stack([layer.states for layer in layers], dim=1))
