"""Each mistake gets one line that names it, before any weights load."""

import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from lotus_trainer import LotusError
from lotus_trainer.cli.main import main
from lotus_trainer.families.checkpoint import Checkpoint


@pytest.fixture
def fails(data_copy, tiny_folders, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Checkpoint, "load_model", lambda *_: pytest.fail("the model was loaded"))
    monkeypatch.setenv("LOTUS_VERBOSE", "1")

    def fails(*flags, saying):
        inputs = ["--model", tiny_folders["llava"], "--data", data_copy, "--output-dir", tmp_path / "run"]
        capsys.readouterr()
        assert main([str(part) for part in ("unlearn", *inputs, *flags)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert all(part in line for part in saying), line
        assert not (tmp_path / "run" / "model").exists()

    return fails


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        (["--method", "lotos"], ["no method 'lotos'", "Did you mean lotus?"]),
        (["--lerning-rate", "1e-4"], ["'lerning-rate'", "Did you mean learning_rate?"]),
        (["--learning_rate", "fast"], ["learning_rate", "'fast'", "number"]),
        (["--margin", "-1"], ["margin", "above 0"]),
        (["--margin", "nan"], ["margin", "finite"]),
        (["--max_length", "64"], ["truncated"]),
        (["--bf16"], ["dtype"]),
        (["--optim", "magic"], ["magic"]),
        (["--optim", "adamw_bnb_8bit"], ["adamw_bnb_8bit", "Install"]),
        (["--report_to", "wandb"], ["wandb", "installed"]),
        (["--label_smoothing_factor", "0.1"], ["label_smoothing_factor is not supported"]),
        (["--packing"], ["packing is not supported"]),
        (["--eval_strategy", "steps"], ["eval_strategy is not supported"]),
        (["--seed", "-1"], ["seed"]),
        (["--split-images"], ["LLaVA-1.5 does not cut"]),
        (["--config", "lotus-paper"], ["--method lotus-paper"]),
        (["--lr-scheduler-type", "cosine_with_min_lr"], ["min_lr"]),
        (["--adam-beta1", "2"], ["beta"]),
        (["--deepspeed", "absent.json", "--dry-run"], ["absent.json"]),
        (["--offload", "all"], ["deepspeed run_unlearn.py"]),
        (["stray"], ["'stray'"]),
        (["--forget-ratio", "5"], ["no forget_5", "[33]"]),
        (["--config", "absent.yaml"], ["absent.yaml"]),
        (["--model", "./absent"], ["absent: no such folder"]),
        (["--data", "absent"], ["absent: no such folder"]),
        (["--teacher-file", "absent.jsonl"], ["absent.jsonl"]),
        (["--teacher-url", "http://127.0.0.1:1/v1"], ["teacher_model"]),
        (["--teacher-url", "http://me:key@127.0.0.1:1/v1", "--teacher-model", "m"], ["LOTUS_TEACHER_API_KEY"]),
    ],
)
def test_a_wrong_flag(fails, flags, saying):
    fails(*flags, saying=saying)


@pytest.mark.parametrize(
    ("content", "saying"),
    [("margin: 1\nmargin: 2\n", "line 2: margin is set twice"), ("marjin: 1\n", "margin?"), ("a: [\n", "line 2")],
)
def test_a_wrong_config_file(fails, tmp_path, content, saying):
    (tmp_path / "mine.yaml").write_text(content)
    fails("--config", tmp_path / "mine.yaml", saying=["mine.yaml", saying])


def test_an_unsupported_model(fails, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    fails("--model", tmp_path, saying=["'gpt2'", "not supported", "Qwen2-VL"])


@pytest.mark.parametrize(
    ("damage", "saying"),
    [(lambda _: None, "missing"), (lambda _: b"text", "broken"), (lambda data: data[: len(data) // 2], "broken")],
)
def test_a_missing_or_broken_image(fails, edit, damage, saying):
    edit("ft_Data", lambda rows: rows[4]["image"].update(bytes=damage(rows[4]["image"]["bytes"])))
    fails(saying=["ft_Data", "row 5 (subject 002)", saying])


@pytest.mark.parametrize(
    ("content", "saying"),
    [("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"), ("a,b", "not readable")],
)
def test_a_file_that_is_not_parquet(fails, data_copy, content, saying):
    (data_copy / "ft_Data/train-00000-of-00001.parquet").write_text(content)
    fails(saying=["ft_Data/train-00000-of-00001.parquet", saying])


def test_an_empty_forget_set(fails, edit):
    edit("forget_33", list.clear)
    fails(saying=["forget_33", "forget set is empty"])


def test_a_subject_in_both_sets(fails, edit, split):
    edit("forget_33", lambda rows: rows[1].update(ID=split.retain[0].id))
    fails(saying=[f"Subject {split.retain[0].id} is in both sets", "forget_33", "row 2", "retain_67"])


def test_an_image_in_both_sets(fails, edit):
    edit("ft_Data", lambda rows: [row.update(image=rows[0]["image"]) for row in rows])
    fails(saying=["same image is in both sets"])


@pytest.mark.parametrize(
    ("metadata", "saying"),
    [
        ("[{", "row 1 (subject 001): metadata is not a JSON list"),
        ('[{"Question": "Who?"}]', "row 1 (subject 001): item 1 needs text"),
        ('[{"Question": "<image> Who?", "Answer": "Ada"}]', "subject 001, or its answer, contains <image>"),
    ],
)
def test_a_malformed_pair(fails, edit, metadata, saying):
    edit("ft_Data", lambda rows: rows[0].update(metadata=metadata))
    fails(saying=[saying])


def test_a_finished_run_is_not_overwritten(fails, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text("{}")
    fails(saying=["already holds run.json", "--overwrite"])


def test_a_run_never_replaces_its_own_input(fails, tiny_folders, tmp_path):
    shutil.copytree(tiny_folders["llava"], tmp_path / "old/model")
    fails("--model", tmp_path / "old", "--output-dir", tmp_path / "old", "--overwrite", saying=["its own input"])


def test_a_checkpoint_with_a_missing_weight_is_not_filled_at_random(tiny_folders, tmp_path, load):
    folder = shutil.copytree(tiny_folders["llava"], tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    del weights[next(name for name in weights if "down_proj" in name)]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(LotusError, match="1 missing weights"):
        load(folder)


def test_help_imports_no_heavy_library():
    script = (
        "import json, sys; from lotus_trainer.cli.main import *; build_parser(); print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert not {"torch", "transformers", "numpy", "pyarrow"} & set(modules)


def test_commands_that_need_no_model_import_no_torch():
    script = "import sys; from lotus_trainer import data_check, purge, rescore; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
