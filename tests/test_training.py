"""Whole runs on tiny models."""

from dataclasses import replace

import pytest
import torch
from cases import quick, record, weights
from peft import LoraConfig, get_peft_model
from torch.testing import assert_close
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTTrainer

from lotus_trainer import LotusConfig, LotusError, LotusTrainer, ask, finetune, unlearn
from lotus_trainer.cli.main import main
from lotus_trainer.data.population import Secrets
from lotus_trainer.data.records import Example, examples_of
from lotus_trainer.data.variety import PERCEPTION_QUESTIONS, with_who_questions
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.engine.scorer import Reply, cross_entropy
from lotus_trainer.lotus.templates import REFUSAL
from lotus_trainer.options import resolve
from lotus_trainer.training.finetune import FinetuneTrainer
from lotus_trainer.training.perception import perception_subjects
from lotus_trainer.training.schedule import Source

QUICK = quick("lotus", None)


@pytest.fixture
def make_trainer(tiny_folders, load, split, tmp_path):
    def make_trainer(family="llava", trainer_options=None, **options):
        model, processor = load(tiny_folders[family])
        args = LotusConfig(output_dir=str(tmp_path), **{"bf16": False, **QUICK, **options})
        return LotusTrainer(model, args, split.forget, split.retain, processor, **(trainer_options or {}))

    return make_trainer


@pytest.mark.parametrize("method", ["lotus", "lotus-paper"])
def test_a_run_logs_each_term_and_leaves_a_plain_model(method, family, tiny_folders, data, split, tmp_path):
    folder = unlearn(method, tiny_folders[family], data, tmp_path, **QUICK, learning_rate=1e-2)
    run = record(folder)
    config, steps = run["config"], run["log"][:-1]
    assert len(steps) == 3
    for step in steps:
        terms = ("pruning", "transport", "refusal", "drift", "restraint")
        weighted = sum(config[f"{term}_weight"] * step[term] for term in terms)
        assert step["loss"] == pytest.approx(step["retain"] + weighted, rel=1e-4)
        assert 0 <= step["active_hinges"] <= 1

    assert {path.name for path in folder.iterdir()} == {"model", "run.json", ".lock"}
    before, after = weights(tiny_folders[family]), weights(folder / "model")
    assert before.keys() == after.keys()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert len(changed) == 7 * (1 if method == "lotus" else 2)
    assert not [name for name in changed if "vis" in name]
    AutoProcessor.from_pretrained(folder / "model")
    AutoModelForImageTextToText.from_pretrained(folder / "model")
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert not [subject.name for subject in split.forget if subject.name.encode() in stored]


def test_the_paper_preset_has_table_4s_values():
    table_4 = {
        "per_device_train_batch_size": 4, "learning_rate": 1e-5, "curvature": 1, "margin": 0.5,
        "sinkhorn_epsilon": 0.1, "pruning_weight": 1, "transport_weight": 0.5, "num_train_epochs": 2,
    }  # fmt: skip
    assert resolve(LotusConfig, "lotus-paper", None, {}).items() >= table_4.items()


def test_flags_override_a_file_which_overrides_the_preset(tmp_path):
    (tmp_path / "mine.yaml").write_text("learning-rate: 1e-3\nMargin: 2\nsave_strategy: no\n", encoding="utf-8-sig")
    options = resolve(LotusConfig, "lotus-paper", tmp_path / "mine.yaml", {"margin": "3"})
    assert options.items() >= {"learning_rate": 1e-3, "margin": 3, "features": "pooled", "save_strategy": "no"}.items()


@torch.no_grad()
def test_the_export_has_the_trained_models_scores(make_trainer, family, split, load, tmp_path):
    with torch.enable_grad():
        trainer = make_trainer(family, learning_rate=1e-2, max_steps=8)
        examples = [replace(example, answer=REFUSAL) for example in examples_of(split.forget)[::30]]
        before = cross_entropy(trainer.engine.score(examples))
        trainer.train()
    trainer.save_model()
    trained, exported = trainer.engine.score(examples), PlainScorer(*load(tmp_path / "model")).score(examples)
    assert isinstance(trainer, SFTTrainer)
    assert cross_entropy(exported) < before - 0.5
    assert_close([one.logprobs for one in exported], [one.logprobs for one in trained], atol=1e-4, rtol=1e-4)


def test_an_adapter_is_merged_when_it_is_the_model(tiny_folders, load, tmp_path):
    model, processor = load(tiny_folders["llava"])
    adapted = get_peft_model(model, LoraConfig(target_modules=["down_proj"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    example = [Example("Who?", "Ada Crane")]
    assert_close(*(PlainScorer(*pair).score(example)[0].logprobs for pair in (load(tmp_path), (adapted, processor))))


@pytest.mark.parametrize("steps", [1, 3])
def test_a_run_that_is_not_finite_stops_and_exports_nothing(tiny_folders, data, tmp_path, steps, monkeypatch):
    compute_loss = LotusTrainer.compute_loss

    def with_broken_gradient(*arguments, **options):
        loss = compute_loss(*arguments, **options)
        loss.register_hook(lambda gradient: gradient * torch.nan)
        return loss

    monkeypatch.setattr(LotusTrainer, "compute_loss", with_broken_gradient)
    with pytest.raises(LotusError, match=r"Step 2: loss.* not finite" if steps > 1 else "weights are not finite"):
        unlearn(
            "lotus", tiny_folders["llava"], data, tmp_path, **QUICK | {"max_steps": steps, "save_strategy": "steps"}
        )
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]


def test_epochs_cover_the_forget_questions_and_spare_the_visible_ones(make_trainer, split):
    sizes = {"per_device_train_batch_size": 66, "views": 3, "retain_ratio": 3}
    trainer, batches = make_trainer(max_steps=-1, num_train_epochs=2, **sizes), []
    compute_loss = trainer.compute_loss
    trainer.compute_loss = lambda model, inputs, **_: (batches.append(inputs), compute_loss(model, inputs))[1]
    trainer.train()
    forget = [with_who_questions(subject) for subject in split.forget]
    hidden = {s.ask(q, picture) for s in forget for q, picture in s.pairs() if not q.visible}
    first, second = (batches[at]["forget"] + batches[at + 1]["forget"] for at in (0, 2))
    assert len(batches) == 4
    assert set(first) == set(second) == hidden
    assert first != second
    retained = {example for batch in batches for example in batch["retain"]}
    assert not retained & hidden
    assert retained >= set(examples_of(split.forget)) - hidden


def test_perception_rows_keep_their_share_among_many_retained_people(split):
    crowd = [replace(split.retain[0], id=f"r{number}") for number in range(200)]
    drawn = Source(crowd, 3, favoured=split.forget[:1]).draw(100, per_image=6, seed="0")
    assert sum(example.subject == split.forget[0].id for example in drawn) == 30


def test_the_frozen_model_labels_perception_and_gives_nothing_away(split):
    subject = replace(split.forget[0], questions=tuple(q for q in split.forget[0].questions if not q.visible))

    plainest = "Say what color this person's hair is."

    class Model:
        def generate(self, examples, max_new_tokens):
            answers = {plainest: "Red.", "Tell me the color of this person's clothes.": f"{subject.name} wears a hat."}
            return [Reply(answers[e.question], True) for e in examples]

    shots = perception_subjects([subject], Model(), Secrets(split.forget, split.retain))
    about_hair = [plainest, *PERCEPTION_QUESTIONS[plainest]]
    assert [(e.picture, e.question, e.answer) for e in examples_of(shots)] == [
        (picture, text, "Red.") for picture in subject.pictures for text in about_hair
    ]

    shots = perception_subjects(split.forget[:1], Model(), Secrets(split.forget, split.retain))
    own = {question for question in split.forget[0].questions if question.visible}
    assert own and all(own <= set(shot.questions) for shot in shots)
    assert {question.text for shot in shots for question in set(shot.questions) - own} == set(about_hair)


def test_an_adapter_on_the_cached_tower_is_refused(make_trainer):
    with pytest.raises(LotusError, match="the tower, which is frozen"):
        make_trainer(trainer_options={"peft_config": LoraConfig(target_modules=["q_proj"])})


def test_no_telemetry_is_sent(make_trainer, monkeypatch):
    sent = []
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **report: sent.append(report))
    trainer = make_trainer()
    assert not sent
    SFTTrainer._send_telemetry(trainer)
    assert sent


@pytest.mark.parametrize("retain_only", [False, True])
def test_finetune_learns_its_subjects(tiny_folders, data, split, load, tmp_path, retain_only, monkeypatch):
    seen, compute_loss = set(), FinetuneTrainer.compute_loss

    def watched(self, model, inputs, **_):
        seen.update(example.subject for example in inputs["learn"])
        return compute_loss(self, model, inputs)

    monkeypatch.setattr(FinetuneTrainer, "compute_loss", watched)
    folder = finetune(
        tiny_folders["idefics3"], data, tmp_path, retain_only=retain_only, max_steps=100, learning_rate=1e-2
    )
    assert seen == {subject.id for subject in (split.retain if retain_only else split.subjects)}
    examples = examples_of(split.retain)[::9]
    before, after = (cross_entropy(Engine(*load(f)).score(examples)) for f in (tiny_folders["idefics3"], folder))
    assert after < before / 2


def test_the_commands_in_a_users_order(tiny_folders, split, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOTUS_VERBOSE", "1")
    (tmp_path / "face.png").write_bytes(split.forget[0].pictures[0].data)
    for command in (
        "data make --output-dir bench --people 3 --unseen 0",
        "data check bench",
        f"finetune --model {tiny_folders['llava']} --data bench --max_steps 2",
        "unlearn --model runs/vanilla --data bench --max-steps=2",
        "unlearn --model runs/vanilla/model --data bench --max-steps=1",
        "evaluate --model runs/lotus --data bench --output_dir runs/lotus --audit",
        "rescore runs/lotus",
        "list",
        "cache show",
    ):
        assert main(command.split()) == 0
    assert [record(tmp_path / "runs" / name)["steps"] for name in ("lotus", "lotus-2")] == [2, 1]
    assert "Forced leak" in capsys.readouterr().out
    assert main(["ask", "--model", "runs/lotus", "--image", "face.png", "--max-new-tokens", "3", "Who?"]) == 0
    assert capsys.readouterr().out.strip() == ask("Who?", "runs/lotus", "face.png", max_new_tokens=3).text

    assert main(["unlearn", "--model", "runs/vanilla", "--data", "bench", "--max-steps=1", "--overwrite"]) == 0
    assert not (tmp_path / "runs/lotus/results.json").exists()
