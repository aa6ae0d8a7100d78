"""Runs that are killed, run out of disk or meet another run."""

import json
import multiprocessing
import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest
import torch
from cases import as_stored_by_0_3, largest_change, quick, record, weights

from lotus_trainer import LotusError, LotusTrainer, evaluate, unlearn
from lotus_trainer.training.checkpoints import latest_checkpoint

# A fork server imports the libraries once for all children.
CHILDREN = multiprocessing.get_context("forkserver")
CHILDREN.set_forkserver_preload(["lotus_trainer.workflows.train", "lotus_trainer.lotus.trainer"])


@pytest.fixture(scope="module")
def options(tiny_folders, data):
    """Dropout, Adam's state, a method's own parameter and several epochs must all come back."""
    own = {"max_steps": 8, "save_strategy": "steps", "save_steps": 1, "lora_dropout": 0.1, "learn_curvature": True}
    own["restraint_margin"] = 7
    few = {"phrasings": 1, "text_rows": False, "per_device_train_batch_size": 30, "views": 3, "frozen_blocks": 0}
    return {"model": tiny_folders["llava"], "data": data} | quick("lotus", None) | own | few


@pytest.fixture(scope="module")
def unbroken(options, tmp_path_factory):
    return weights(unlearn(output_dir=tmp_path_factory.mktemp("unbroken"), **options) / "model")


def child(folder, options, signal_number=None, suffix=None, occurrence=1):
    """Run, and signal this process just before it opens, renames or deletes a path with `suffix`."""
    seen = []

    def trip(path):
        if suffix and str(path).endswith(suffix):
            seen.append(path)
            if len(seen) == occurrence:
                os.kill(os.getpid(), signal_number)

    def tripping(function, index):
        return lambda *arguments, **named: (trip(arguments[index]), function(*arguments, **named))[1]

    torch.save, Path.rename, Path.unlink = tripping(torch.save, 1), tripping(Path.rename, 0), tripping(Path.unlink, 0)
    unlearn(output_dir=folder, **options)


def start(*arguments):
    process = CHILDREN.Process(target=child, args=arguments, daemon=True)
    process.start()
    return process


def kill_at(folder, options, suffix, occurrence=1):
    process = start(folder, options, signal.SIGKILL, suffix, occurrence)
    process.join(120)
    assert process.exitcode == -signal.SIGKILL


def finishes(folder, options, unbroken):
    unlearn(output_dir=folder, **options)
    assert largest_change(weights(folder / "model"), unbroken) == 0
    assert {path.name for path in folder.iterdir()} - {".lock"} == {"model", "run.json"}
    assert [step["step"] for step in record(folder)["log"][:-1]] == list(range(1, 9))


@pytest.mark.parametrize(
    ("suffix", "occurrence", "resumes_from"),
    [
        ("optimizer.pt", 1, None),
        ("rng_state.pth", 4, "checkpoint-3"),
        (".partial-checkpoint/checkpoint-5", 1, "checkpoint-4"),
        ("unfinished/checkpoint-5", 2, "checkpoint-6"),
        ("unfinished/model", 1, "checkpoint-8"),
        ("unfinished/run.json", 1, "checkpoint-8"),
    ],
)
def test_a_kill_at_each_stage_of_a_save(options, unbroken, tmp_path, suffix, occurrence, resumes_from):
    kill_at(tmp_path, options, suffix, occurrence)
    assert getattr(latest_checkpoint(tmp_path), "name", None) == resumes_from
    assert not (tmp_path / "run.json").exists()
    finishes(tmp_path, options, unbroken)


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_at_a_random_moment(options, unbroken, tmp_path, seed):
    process, rng = start(tmp_path, options), random.Random(seed)
    step = rng.randint(1, 5)
    while process.is_alive() and int(str(latest_checkpoint(tmp_path) or "-0").rpartition("-")[2]) < step:
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.1))
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    finishes(tmp_path, options, unbroken)


@pytest.mark.parametrize(("step", "limit", "failing"), [(4, 1000, "checkpoint-5"), (4, 200_000, "checkpoint-5")])
def test_a_write_that_fails_leaves_the_last_checkpoint(options, unbroken, tmp_path, monkeypatch, step, limit, failing):
    """A limit on file size makes the system refuse the write, as a full disk does."""
    allowed, training_step = resource.getrlimit(resource.RLIMIT_FSIZE), LotusTrainer.training_step

    def filling(self, *arguments):
        if self.state.global_step == step:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, allowed[1]))
        return training_step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(LotusError, match=f"Cannot write .*{failing}.*make room"):
        patch.setattr(LotusTrainer, "training_step", filling)
        try:
            unlearn(output_dir=tmp_path, disable_tqdm=True, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, allowed)
    assert {path.name for path in (tmp_path / "unfinished").iterdir()} == {"settings.json", f"checkpoint-{step}"}
    finishes(tmp_path, options, unbroken)


def test_a_full_disk_at_export_spares_the_run_that_it_would_replace(options, unbroken, tmp_path, monkeypatch):
    old = weights(unlearn(output_dir=tmp_path, **options | {"max_steps": 1}) / "model")

    def full(*_, **__):
        # As tokenizers does.
        raise Exception("No space left on device (os error 28)")

    with monkeypatch.context() as patch, pytest.raises(LotusError, match="No space left"):
        patch.setattr("transformers.LlavaProcessor.save_pretrained", full)
        unlearn(output_dir=tmp_path, overwrite=True, **options)
    assert (record(tmp_path)["steps"], largest_change(weights(tmp_path / "model"), old)) == (1, 0)
    finishes(tmp_path, options, unbroken)


def test_a_folder_in_use_admits_no_second_run(options, unbroken, data, tmp_path):
    process = start(tmp_path, options, signal.SIGSTOP, "optimizer.pt", 2)
    try:
        while process.is_alive() and not latest_checkpoint(tmp_path):
            time.sleep(0.01)
        for intruder in (unlearn, evaluate):
            with pytest.raises(LotusError, match="Another run is using"):
                intruder(model=options["model"], data=data, output_dir=tmp_path, overwrite=True)
    finally:
        process.kill()
        process.join()
    finishes(tmp_path, options, unbroken)


def test_other_settings_never_resume_a_checkpoint(options, unbroken, tmp_path):
    kill_at(tmp_path, options | {"margin": 2}, "optimizer.pt", 3)
    with pytest.raises(LotusError, match=r"unfinished run whose margin was 2.0, not 1.0"):
        unlearn(output_dir=tmp_path, **options)
    finishes(tmp_path, options | {"overwrite": True}, unbroken)


def test_a_run_from_before_an_option_existed_resumes_as_it_was(options, unbroken, tmp_path, capsys):
    kill_at(tmp_path, options, "optimizer.pt", 3)
    (path,) = tmp_path.glob("*/settings.json")
    path.write_text(json.dumps(as_stored_by_0_3(json.loads(path.read_text()))))
    with pytest.raises(LotusError, match="keep_general was False, not True"):
        unlearn(output_dir=tmp_path, **options)
    finishes(tmp_path, options | {"keep_general": False}, unbroken)
    assert "Resuming from" in capsys.readouterr().err


def test_a_checkpoint_that_lost_a_file_is_named(options, tmp_path):
    kill_at(tmp_path, options, "optimizer.pt", 3)
    (latest_checkpoint(tmp_path) / "optimizer.pt").unlink()
    with pytest.raises(LotusError, match="checkpoint-2 is not a whole checkpoint"):
        unlearn(output_dir=tmp_path, **options)


def test_a_users_own_folder_of_that_name_is_left_alone(options, tmp_path):
    (tmp_path / "unfinished").mkdir()
    with pytest.raises(LotusError, match="was not made by this command"):
        unlearn(output_dir=tmp_path, overwrite=True, **options)
