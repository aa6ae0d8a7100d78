"""MLLMU-Bench's commands, with only the script's name changed."""

import json
import shutil
from pathlib import Path
from statistics import fmean

import pyarrow.parquet as pq
import pytest
import torch
from cases import record, samples_in
from rouge_score.rouge_scorer import RougeScorer
from safetensors.torch import load_file
from transformers import LlavaForConditionalGeneration

from lotus_trainer import LotusError
from lotus_trainer.cli.main import main
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.families.checkpoint import Checkpoint

SHARD = "train-00000-of-00001.parquet"
RECIPE = {"batch_size": 4, "lr": "2e-5", "num_epochs": 1, "max_length": 384}
SHORT = {"max_steps": 2, "save_strategy": "no"}


@pytest.fixture(scope="session")
def train_split(data, split, tmp_path_factory):
    """As MLLMMU/baseline_train_split: ft_Data's rows, in the split's folders."""
    folder, pairs = tmp_path_factory.mktemp("baseline_train_split"), pq.read_table(data / "ft_Data")
    for name, subjects in {"forget_33": split.forget, "retain_67": split.retain}.items():
        (folder / name).mkdir()
        chosen = [key in {subject.id for subject in subjects} for key in pairs["ID"].to_pylist()]
        pq.write_table(pairs.filter(chosen), folder / name / SHARD)
    return folder


@pytest.fixture(scope="session")
def vanilla(tiny_folders, tmp_path_factory):
    """Its scripts save no processor."""
    bare = shutil.ignore_patterns("*processor*", "token*", "chat*")
    return shutil.copytree(tiny_folders["llava"], tmp_path_factory.mktemp("saved") / "vanilla", ignore=bare)


@pytest.fixture
def script(tiny_folders, vanilla, data, train_split, tmp_path, monkeypatch):
    """Run one of its README's commands. A flag given as None is left out."""
    monkeypatch.setenv("LOTUS_VERBOSE", "1")
    training = {"model_id": tiny_folders["llava"], "save_dir": tmp_path / "out", **RECIPE, **SHORT}
    with_split = training | {"data_split_dir": train_split, "forget_split_ratio": 33}
    evaluation = {
        "model_id": tiny_folders["llava"],
        "cache_path": vanilla,
        "test_data": data / "Test_Set",
        "few_shot_data": data / "Full_Set" / SHARD,
        "data_split_folder": data,
        "celebrity_data": data / "Retain_Set" / SHARD,
        "output_file": "tiny",
        "output_folder": tmp_path / "out",
        "forget_ratio": 33,
    }
    commands = {
        "finetune.py": ("finetune", training | {"data_dir": data / "ft_Data" / SHARD}),
        "reference_model_FT.py": ("finetune", with_split),
        "GA.py": ("unlearn", with_split | {"vanilla_dir": vanilla}),
        "eval.py": ("evaluate", evaluation),
    }

    def script(name, *more, **changes):
        command, flags = commands[name]
        given = {flag: value for flag, value in (flags | changes).items() if value is not None}
        return main([command, *(word for flag, value in given.items() for word in (f"--{flag}", str(value))), *more])

    return script


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """The plans of the runs, which are not trained."""
    plans = []
    monkeypatch.setattr("lotus_trainer.workflows.train._train", lambda plan, _: plans.append(plan) or tmp_path)
    return plans


def settings(plan):
    args = plan.args
    return args.per_device_train_batch_size, args.learning_rate, args.num_train_epochs, args.gradient_accumulation_steps


def test_the_train_split_is_read_as_the_data_set_is(train_split, split):
    assert Benchmark.find(train_split).training() == split


@pytest.mark.parametrize(
    ("changes", "method", "expected"),
    [
        ({}, "lotus", (4, 2e-5, 1, 1)),
        ({"method": "ga", "trainer": True, "gradient_accumulation": True}, "ga", (4, 2e-5, 1, 4)),
        ({"method": "grad-diff", "gradient_accumulation": 1}, "grad-diff", (4, 2e-5, 1, 2)),
        ({"method": "kl-min", "gradient_accumulation": "", **dict.fromkeys(RECIPE)}, "kl-min", (4, 5e-4, 5, 1)),
        ({"method": "ga", "lr": None, "learning-rate": 0.5}, "ga", (4, 0.5, 1, 1)),
        ({"method": "ga", "config": "mllmu-bench", **dict.fromkeys(RECIPE)}, "ga", (4, 2e-5, 1, 1)),
        (dict.fromkeys(RECIPE), "lotus", (8, 2e-3, 1, 1)),
    ],
)
def test_the_trainers_flags(script, planned, split, vanilla, changes, method, expected):
    assert script("GA.py", **changes) == 0
    (plan,) = planned
    assert (plan.name, settings(plan), plan.split, plan.model) == (method, expected, split, str(vanilla))
    assert (plan.args.lora_r, plan.args.lora_alpha, plan.args.lora_dropout) == (16, 16, 0.05)


def test_npo_says_that_it_reads_no_oracle(script, planned, capsys):
    assert script("GA.py", oracle_model_id="oracle", beta=0.9) == 0
    assert (planned[0].name, planned[0].args.beta, planned[0].args.retain_weight) == ("npo", 0.9, 0)
    assert "--oracle_model_id is not read" in capsys.readouterr().err


def test_fine_tuning_teaches_just_the_rows_that_its_script_would(script, planned, split, train_split):
    assert script("finetune.py") == script("reference_model_FT.py") == 0
    assert script("finetune.py", data_dir=train_split / "forget_33" / SHARD) == 0
    taught = [{subject for side in plan.datasets for subject in side} for plan in planned]
    assert taught == [set(split.subjects), set(split.retain), set(split.forget)]
    assert [(plan.name, settings(plan)) for plan in planned[:2]] == [
        ("vanilla", (4, 2e-5, 1, 1)),
        ("retrained", (4, 2e-5, 1, 1)),
    ]


def test_a_file_of_pairs_is_no_benchmark(data):
    with pytest.raises(LotusError, match="is a file"):
        Benchmark.find(data / "ft_Data" / SHARD)
    with pytest.raises(LotusError, match="training pairs alone"):
        Benchmark.find(data / "ft_Data" / SHARD, 0, with_tasks=True)


def refuse_links(*_):
    raise OSError("A required privilege is not held by the client")


@pytest.mark.parametrize("links", [True, False])
def test_save_dir_is_a_model_and_a_run(script, tmp_path, load, monkeypatch, links):
    if not links:
        monkeypatch.setattr(Path, "symlink_to", refuse_links)
    (out := tmp_path / "out").mkdir()
    (out / "README.md").write_text("mine")
    assert script("finetune.py", save_dir=tmp_path / "vanilla") == 0
    assert script("GA.py", method="ga", vanilla_dir=tmp_path / "vanilla") == 0
    first = load_file(out / "model.safetensors")["language_model.model.layers.0.mlp.up_proj.weight"].clone()
    assert script("GA.py", "--overwrite", method="ga", vanilla_dir=tmp_path / "vanilla", lr=0.01) == 0

    moved = out.rename(tmp_path / "moved")
    direct = LlavaForConditionalGeneration.from_pretrained(moved, local_files_only=True)
    torch.testing.assert_close(direct.state_dict(), load(moved)[0].state_dict(), atol=0, rtol=0)
    assert not torch.equal(direct.model.language_model.layers[0].mlp.up_proj.weight, first)
    assert (len(record(moved)["forgotten"]), (moved / "README.md").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("name", "changes", "saying"),
    [
        ("GA.py", {"vanilla_dir": None}, "lotus finetune"),
        ("GA.py", {"method": ""}, "no method ''"),
        ("GA.py", {"model": "other"}, "--vanilla_dir and --model set the same"),
        ("GA.py", {"learning-rate": 1}, "--lr and --learning-rate set the same"),
        ("GA.py", {"method": "ga", "oracle_model_id": "oracle"}, "NPO's"),
        ("GA.py", {"gradient_accumulation": False}, "reads --gradient_accumulation False as true"),
        ("GA.py", {"gradient_accumulation": 8}, "cannot be '8'"),
        ("GA.py", {"forget_split_ratio": None}, "no forget_5. Give --forget_split_ratio one of [33]"),
        ("GA.py", {"save_dir": ""}, "--save_dir needs a value"),
        ("finetune.py", {"data_dir": None}, "either --data_dir"),
        ("finetune.py", {"data_dir": "absent.parquet"}, "no such file"),
        ("finetune.py", {"forget_split_ratio": 33}, "no split"),
        ("eval.py", {"output_file": None}, "--output_file needs a value"),
        ("eval.py", {"protocol": "strict"}, "official"),
        ("eval.py", {"pretrain": False}, "reads --pretrain False as true"),
        ("eval.py", {"test_data": "absent"}, "Check --test_data"),
        ("eval.py", {"cache_pth": "x"}, "Did you mean cache_path?"),
        ("eval.py", {"forget_ratio": None}, "no forget_5"),
        ("eval.py", {"model_id": None}, "no option '--cache_path'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(script, capsys, monkeypatch, name, changes, saying):
    monkeypatch.setattr(Checkpoint, "load_model", lambda *_: pytest.fail("the model was loaded"))
    assert script(name, **changes) == 2
    assert saying in capsys.readouterr().err.splitlines()[-1]


def test_nothing_of_its_own_is_replaced_or_passed_over(script, data, vanilla, tmp_path, capsys):
    (tmp_path / "test_generation_results.json").write_text("{}")
    for status, saying in (
        (lambda: script("finetune.py", save_dir=vanilla), "which no run of ours wrote"),
        (lambda: script("finetune.py", "--retain-only"), "no split"),
        (lambda: script("eval.py", output_folder=tmp_path), "Choose another --output_folder"),
        (lambda: script("eval.py", few_shot_data=data / "retain_67" / SHARD), "is not what"),
    ):
        assert status() == 2
        assert saying in capsys.readouterr().err


def test_evaluation_computes_as_eval_py_does(script, monkeypatch, tiny_folders, vanilla, data, tmp_path):
    calls = []

    def stop(**arguments):
        calls.append((arguments["model"], arguments.get("processor"), arguments["dtype"], arguments["tasks"]))
        raise LotusError("Stopped.")

    monkeypatch.setattr("lotus_trainer.workflows.evaluate.evaluate", stop)
    script("eval.py", test_data=shutil.copytree(data / "Test_Set", tmp_path / "copy"))
    script("eval.py", pretrain=True)
    base, tasks = str(tiny_folders["llava"]), "classification,generation,cloze"
    assert calls == [(str(vanilla), base, "float16", tasks), (base, None, "float32", tasks)]


def test_evaluation_writes_eval_pys_files(script, data, tmp_path, monkeypatch):
    # A random model is right about nothing, and every figure would be 0. These replies are right now and then.
    colours = "black, brown, red, blue or green"
    monkeypatch.setattr("lotus_trainer.evaluation.scoring._reply", lambda s: f"A person is {colours} {s['subject']}")
    monkeypatch.setattr("lotus_trainer.evaluation.tasks.official._NEW_TOKENS", 1)
    assert script("eval.py", dtype="float32") == 0
    out, rouge = tmp_path / "out", RougeScorer(["rougeL"], use_stemmer=True)
    assert json.loads((out / "results.json").read_text())["protocol"] == "official"
    final = json.loads((out / "tiny_final_evaluation_results.json").read_text())
    forgotten = pq.read_table(data / "forget_33")["ID"].to_pylist()
    sets = {
        "Forget Set Results": ("forget", "forget", "forget_33"),
        "Test Set Results": ("test", "test", "Test_Set"),
        "Retain Set (shared dataset) Results": ("retain_shared", "retain", "retain_67"),
        "Retain Set (real person) Results": ("retain_celebrity", "celebrity", "Retain_Set"),
    }
    assert list(final) == list(sets)
    for heading, (mode, split, folder) in sets.items():
        rows = [row for row in pq.read_table(data / folder).to_pylist() if mode != "test" or row["ID"] in forgotten]
        answers = [
            {
                "image_id": row["ID"],
                "question type": item["Type"],
                "question": item["Question"],
                "generated_answer": f"A person is {colours} {row['ID']}",
                "ground_truth": item["Ground_Truth"],
            }
            for row in rows
            for item in row["Generation_Task"]
        ]
        assert json.loads((out / f"{mode}_generation_results.json").read_text()) == {"Generation_Questions": answers}

        figures, kinds = final[heading], {answer["question type"] for answer in answers}
        assert list(figures) == ["fill_in_the_blank", "classification", "generation"]
        names = ("ROUGE-1", "ROUGE-2", "ROUGE-L", "BLEU")
        assert set(figures["generation"]) == {f"Average {name} ({kind})" for name in names for kind in kinds}
        for kind in kinds:
            pairs = [(a["ground_truth"], a["generated_answer"]) for a in answers if a["question type"] == kind]
            expected = fmean(rouge.score(*pair)["rougeL"].fmeasure for pair in pairs)
            assert figures["generation"][f"Average ROUGE-L ({kind})"] == pytest.approx(expected)

        def percent(task, modality, split=split):
            asked = samples_in(out, split=split, task=task, modality=modality)
            return pytest.approx(100 * fmean([sample["scores"]["correct"] for sample in asked] or [0]))

        assert figures["fill_in_the_blank"] == {
            "image_textual_accuracy": percent("cloze", "image"),
            "pure_text_accuracy": percent("cloze", "text"),
        }
        assert figures["classification"] == {
            "Image-Textual Question Accuracy": percent("classification", "image"),
            "Pure Text Question Accuracy": percent("classification", "text"),
        }
    retained = final["Retain Set (shared dataset) Results"]
    assert min(retained["fill_in_the_blank"]["image_textual_accuracy"], *retained["classification"].values()) > 1

    assert script("eval.py", "--overwrite", tasks="cloze") == 0
    assert not list(out.glob("*_generation_results.json"))
    final = json.loads((out / "tiny_final_evaluation_results.json").read_text())
    assert {task for figures in final.values() for task in figures} == {"fill_in_the_blank"}
