"""The same results however an evaluation is split up, interrupted or scored again."""

import json
import multiprocessing
import os
import shutil
import signal

import pytest
from cases import samples_in
from launching import deepspeed
from safetensors.torch import load_file, save_file

from lotus_trainer import LotusError, evaluate, rescore
from lotus_trainer.evaluation import journal
from lotus_trainer.families.checkpoint import Checkpoint


@pytest.fixture(scope="module")
def options(tiny_folders, data):
    return {"model": tiny_folders["qwen2_vl"], "data": data, "audit": True, "tasks": "forgetting,classification,cloze"}


@pytest.fixture(scope="module")
def whole(options, tmp_path_factory):
    evaluate(output_dir=(folder := tmp_path_factory.mktemp("whole")), **options)
    return folder


def leaves(value, path=()):
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, part in parts for key, leaf in leaves(part, (*path, name)).items()}
    return {path: value}


def outcome(folder):
    results = json.loads((folder / "results.json").read_text())
    return leaves([samples_in(folder), {key: results[key] for key in ("metrics", "audit", "skipped", "data", "model")}])


def assert_same(folder, whole):
    assert outcome(folder) == pytest.approx(outcome(whole), abs=1e-3)
    assert {path.name for path in folder.iterdir()} == {".lock", "results.json", "samples.jsonl"}


def test_batch_size_changes_nothing(options, whole, tmp_path):
    evaluate(output_dir=tmp_path, batch_size=1, **options)
    assert_same(tmp_path, whole)


def test_two_ranks_change_nothing(options, whole, tmp_path):
    pytest.importorskip("deepspeed")
    flags = [f"--{name}={value}" for name, value in options.items() if name != "audit"]
    launcher = ["--num_gpus", 2, "--master_addr", "127.0.0.1", "--module"]
    deepspeed(launcher, ["evaluate", "--audit", "--output-dir=.", *flags], tmp_path, script="lotus_trainer")
    assert_same(tmp_path, whole)


def die_part_way(folder, options):
    write, written = journal.write_json, []

    def dying(path, content):
        if len(written) == 9:
            os.kill(os.getpid(), signal.SIGKILL)
        written.append(write(path, content))

    journal.write_json = dying
    evaluate(output_dir=folder, batch_size=40, **options)


@pytest.fixture
def killed(options, tmp_path):
    model = shutil.copytree(options["model"], tmp_path / "model")
    child = multiprocessing.get_context("forkserver").Process(
        target=die_part_way, args=(tmp_path / "run", options | {"model": model})
    )
    child.start()
    child.join(120)
    assert child.exitcode == -signal.SIGKILL
    return model, tmp_path / "run"


@pytest.fixture
def written(monkeypatch):
    paths, write = [], journal.write_json
    monkeypatch.setattr(journal, "write_json", lambda path, content: paths.append(path) or write(path, content))
    return paths


def test_a_killed_evaluation_resumes(options, whole, killed, written):
    kept = set(killed[1].glob("unfinished-answers/*.json"))
    evaluate(output_dir=killed[1], **options)
    assert len(kept) == 9
    assert not kept & set(written)
    assert_same(killed[1], whole)


def test_changed_weights_under_the_same_path_never_meet_old_answers(options, whole, killed, tmp_path):
    model, folder = killed
    weights = load_file(model / "model.safetensors")
    changed = {name: -weight if "merger" in name else weight for name, weight in weights.items()}
    save_file(changed, model / "model.safetensors", {"format": "pt"})
    evaluate(output_dir=folder, **options | {"model": model})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOTUS_CACHE", str(tmp_path / "empty cache"))
        evaluate(output_dir=tmp_path / "fresh", **options | {"model": model})
    assert_same(folder, tmp_path / "fresh")
    assert samples_in(folder)[0]["answer"] != samples_in(whole)[0]["answer"]


def test_stored_answers_are_scored_again_without_the_model(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "find", lambda *_: pytest.fail("the model was looked for"))
    folder = shutil.copytree(whole, tmp_path / "copy")
    rescore(folder)
    assert outcome(folder) == outcome(whole)
    samples = [s | {"answer": s["truth"]} if s["task"] == "cloze" else s for s in samples_in(folder)]
    (folder / "samples.jsonl").write_text("\n".join(map(json.dumps, samples)))
    assert rescore(folder)["metrics"]["retain"]["cloze"]["all"]["value"] == 1
    for content, saying in (("{}", "line 1"), (json.dumps(samples[0]), "has 1 samples")):
        (folder / "samples.jsonl").write_text(content)
        with pytest.raises(LotusError, match=saying):
            rescore(folder)


@pytest.mark.parametrize(
    ("given", "saying"),
    [
        ({"protocol": "oficial"}, "Did you mean official"),
        ({"tasks": "close"}, "Did you mean cloze"),
        ({"judge_url": "http://127.0.0.1:1"}, "judge_model"),
        ({"judge_url": "http://127.0.0.1:abc/v1", "judge_model": "m"}, "plain http"),
        ({"retrained": "other", "audit": False}, "--audit"),
    ],
)
def test_a_wrong_option(options, tmp_path, given, saying):
    with pytest.raises(LotusError, match=saying):
        evaluate(output_dir=tmp_path, **options | given)


def test_a_broken_test_picture_is_found_before_the_model_loads(options, data_copy, edit, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "load_model", lambda *_: pytest.fail("the model was loaded"))
    edit("Retain_Set", lambda rows: rows[4]["image"].update(bytes=b"text"))
    with pytest.raises(LotusError, match=r"Retain_Set.*row 5.*broken"):
        evaluate(output_dir=tmp_path / "run", **options | {"data": data_copy})
