"""The trainer as TRL's users call it."""

import json

import pytest
from cases import SGD, largest_change, quick, weights
from datasets import Dataset, Image
from peft import LoraConfig
from tables import HEADER, ROWS, photo, write_table
from transformers import AutoModelForImageTextToText, AutoTokenizer, TrainerCallback

from lotus_trainer import LotusConfig, LotusError, LotusTrainer, purge, unlearn


@pytest.fixture
def sides(tmp_path, monkeypatch):
    monkeypatch.chdir(write_table(tmp_path).parent)
    rows = Dataset.from_list([dict(zip(HEADER, row, strict=True)) for row in ROWS])
    return {"forget_dataset": rows.select(range(2)), "retain_dataset": rows.select(range(2, len(rows)))}


@pytest.fixture
def model(tiny_folders):
    return str(tiny_folders["llava"])


@pytest.fixture
def args(model):
    return LotusConfig(output_dir="out", **quick("lotus", model) | SGD)


@pytest.mark.parametrize("loaded", [False, True])
def test_it_trains_as_the_command_does(model, args, sides, tmp_path, loaded):
    by_command = unlearn("lotus", model, "people.csv", "command", **quick("lotus", model) | SGD) / "model"
    if loaded:
        sides = {
            name: rows.cast_column("image", Image()).class_encode_column("subject") for name, rows in sides.items()
        }
    trainer = LotusTrainer(AutoModelForImageTextToText.from_pretrained(model) if loaded else model, args, **sides)
    trainer.train()
    trainer.save_model()
    assert largest_change(weights(by_command), weights(tmp_path / "out/model")) < 1e-5
    assert json.loads((tmp_path / "out/model/config.json").read_text())["unlearned"]
    assert [path.name for path in purge("out").removed] == ["features"]


def test_peft_config_callbacks_and_a_folder_with_other_files(model, args, sides, tmp_path):
    class Counting(TrainerCallback):
        steps = 0

        def on_step_end(self, *_, **__):
            self.steps += 1

    adapters = LoraConfig(r=2, target_modules=r".*language_model.*\.v_proj")
    trainer = LotusTrainer(model, args, **sides, peft_config=adapters, callbacks=[counting := Counting()])
    trainer.save_model("before")
    trainer.train()
    (tmp_path / "README.md").write_text("mine")
    (tmp_path / "model_backup.safetensors").write_text("mine")
    trainer.save_model(".")
    assert (tmp_path / "model_backup.safetensors").is_file()
    for name in ("config.json", "pytorch_model.bin", "run.json"):
        (folder := tmp_path / f"with {name}").mkdir()
        (folder / name).write_text("{}")
        with pytest.raises(LotusError, match="Name another folder"):
            trainer.save_model(folder)
    before, after = weights(tmp_path / "before"), weights(tmp_path)
    assert counting.steps == 3
    assert {name.split(".")[-2] for name in before if not before[name].equal(after[name])} == {"v_proj"}
    assert (tmp_path / "README.md").read_text() == "mine" and (tmp_path / "photos/0.png").is_file()


def test_mistakes_are_named(model, args, sides):
    for change, saying in [
        ({"retain_dataset": None}, "retain set is empty"),
        ({"retain_dataset": sides["forget_dataset"]}, "retain_dataset, row 1: the split is 'forget'"),
        ({"forget_dataset": sides["forget_dataset"].remove_columns("answer")}, "forget_dataset has no column answer"),
        ({"forget_dataset": "people.csv"}, "Give a datasets.Dataset"),
        ({"processing_class": AutoTokenizer.from_pretrained(model)}, "AutoProcessor"),
        ({"eval_dataset": sides["forget_dataset"]}, "eval_dataset is not supported"),
    ]:
        with pytest.raises(LotusError, match=saying):
            LotusTrainer(model, args, **sides | change)


def test_an_image_saved_again_is_found_in_both_sets(model, args, sides, tmp_path):
    photo(0).save(tmp_path / "photos/1.png", "BMP")
    with pytest.raises(LotusError, match=r"same image is in both sets.*0\.png.*1\.png"):
        LotusTrainer(model, args, **sides)
