"""Contracts with OpenUnlearning and Open-MMUnlearning, on stand-ins that have the shapes of their classes."""

import os
import subprocess
import sys
from dataclasses import asdict, fields, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
import torch
import transformers as hf
import yaml
from datasets import Dataset
from PIL import Image
from torch.testing import assert_close

from lotus_trainer import LotusConfig, LotusError, LotusTrainer
from lotus_trainer.data.records import Example, examples_of
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.hosts.launch import run_host
from lotus_trainer.hosts.names import find_names
from lotus_trainer.hosts.prompts import HostPrompts
from lotus_trainer.hosts.scorer import HostScorer
from lotus_trainer.hosts.settings import CONFIGS, HostSettings
from lotus_trainer.hosts.subjects import read_split
from lotus_trainer.hosts.trainer import LotusInHost
from lotus_trainer.lotus.anchors import Strangers
from lotus_trainer.lotus.objective import Terms

TRAINER_YAML = yaml.safe_load((CONFIGS / "trainer" / "LOTUS.yaml").read_text())
AUTHORS = {"Ada Brook": "Riga", "Kim Ji-Yeon": "Lima", "Omar al-Din": "Oslo", "Eva van Loon": "Perth"}


class HostTrainer(hf.Trainer):
    def __init__(self, evaluators, template_args, tokenizer=None, processing_class=None, **keywords):
        self.evaluators, self.template_args = evaluators, template_args
        super().__init__(processing_class=tokenizer or processing_class, **keywords)


class LOTUS(LotusInHost, HostTrainer):
    pass


class TextRows:
    """OpenUnlearning's: rows with no ids, which the dataset tokenises."""

    question_key, answer_key = "q", "a"

    def __init__(self, names, tokenizer=None, max_length=None):
        pairs = [(f"Where was {name} born?", f"{name} was born in {AUTHORS[name]}.") for name in names]
        pairs += [(f"Which author is from {AUTHORS[name]}?", f"That is {name}.") for name in names]
        self.data = [{"q": question, "a": answer} for question, answer in pairs]
        self._tokenizer, self._max_length = tokenizer, max_length

    def __len__(self):
        return len(self.data)

    def _process_sample(self, question, answer, index=-1):
        prompt = self._tokenizer.encode(f"Q: {question}\nA:")
        ids = torch.tensor(self._tokenizer.encode(f"Q: {question}\nA: {answer}</s>")[: self._max_length])
        labels = torch.where(torch.arange(len(ids)) < len(prompt), -100, ids)
        return {"input_ids": ids, "labels": labels, "attention_mask": torch.ones_like(ids), "index": index}


class TextCollator:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    def __call__(self, rows):
        fill = {"input_ids": self.tokenizer.pad_token_id, "attention_mask": 0, "labels": -100}
        batch = {key: torch.nn.utils.rnn.pad_sequence([r[key] for r in rows], True, fill[key]) for key in fill}
        return batch | {"index": torch.tensor([row["index"] for row in rows])}


class ImageRows:
    """Open-MMUnlearning's: raw samples with ids, which the collator tokenises."""

    question_key, id_key, tokenize = "question", "ID", False

    def __init__(self, subjects, columns=("ID",)):
        examples = examples_of(subjects)
        images = {e.picture: {"bytes": e.picture} for e in examples if e.picture}
        self.data = Dataset.from_dict({column: [] for column in columns})
        self.samples = [
            {"id": e.subject, "question": e.question, "answer": e.answer, "image": images.get(e.picture)}
            for e in examples
        ]

    def __len__(self):
        return len(self.samples)

    def _load_image(self, image):
        return image if isinstance(image, Image.Image) else image["bytes"].open()


class ImageCollator:
    def __init__(self, processor, side="right"):
        self.processor, self.tokenizer, self.system_prompt, self._side = processor, processor.tokenizer, "Hi.", side

    def __call__(self, rows):
        # With its usual system prompt left out, this writes what our own prompter writes.
        system = "" if self.system_prompt == "Hi." else f"SYSTEM: {self.system_prompt} "
        prompts = [system + "USER: " + "<image>\n" * bool(r["image"]) + f"{r['question']} ASSISTANT:" for r in rows]
        wholes = [f"{prompt} {row['answer']}</s>" for prompt, row in zip(prompts, rows, strict=True)]
        options = {"images": [row["image"] for row in rows if row["image"]] or None, "return_tensors": "pt"}
        batch, asked = (
            self.processor(text=texts, padding=True, padding_side=self._side, **options) for texts in (wholes, prompts)
        )
        mask = batch["attention_mask"]
        answers = mask.bool() & (mask.cumsum(1) > asked["attention_mask"].sum(1, keepdim=True))
        extras = {"index": torch.tensor([row["index"] for row in rows]), "text_only": {"input_ids": mask}}
        return {**batch, "labels": torch.where(answers, batch["input_ids"], -100), **extras}


def both(forget, retain, anchor="forget"):
    return type("ForgetRetain", (SimpleNamespace,), {"__len__": lambda self: len(self.forget)})(
        forget=forget, retain=retain, anchor=anchor
    )


def keywords(folder, model, data, collator, **arguments):
    arguments = {"use_cpu": True, "logging_steps": 1, "save_strategy": "no", "disable_tqdm": True} | arguments
    return {
        "model": model,
        "train_dataset": data,
        "eval_dataset": None,
        "data_collator": collator,
        "args": hf.TrainingArguments(str(folder), **arguments),
        "evaluators": None,
        "template_args": {"apply_chat_template": False},
    }


@pytest.fixture
def text_host(tiny_folders, tmp_path):
    def text_host(data=None, arguments=None, **method_args):
        tokenizer, names = hf.AutoTokenizer.from_pretrained(tiny_folders["llava"]), list(AUTHORS)
        torch.manual_seed(0)
        model = hf.LlamaForCausalLM(hf.LlamaConfig(**tiny.text_config(tokenizer)))
        data = both(
            **{"forget": TextRows(names[:1], tokenizer), "retain": TextRows(names[1:], tokenizer)} | (data or {})
        )
        given = keywords(tmp_path, model, data, TextCollator(tokenizer), **(arguments or {"max_steps": 1}))
        return LOTUS(**given, tokenizer=tokenizer, **TRAINER_YAML["method_args"] | method_args)

    return text_host


@pytest.mark.parametrize(("features", "side"), [("identity", "right"), ("pooled", "left")])
def test_a_multimodal_host_trains_as_lotus_trainer_does(features, side, tiny_folders, load, split, tmp_path):
    (ours, processor), (theirs, _) = load(tiny_folders["llava"]), load(tiny_folders["llava"])
    data = both(ImageRows(split.forget[:1]), ImageRows(split.retain[:2]))
    method = {"features": features, "identity_threshold": 0.02, "views": 4, "retain_ratio": 2, "strangers": 2}
    shared = {
        "optim": "sgd",
        "max_grad_norm": 0,
        "max_steps": 3,
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
    }
    shared |= {"learning_rate": 1e-3, "warmup_steps": 0, "logging_steps": 1, "save_strategy": "no"}
    host = LOTUS(
        **keywords(tmp_path, theirs, data, ImageCollator(processor, side), **shared),
        processing_class=processor.tokenizer,
        **method,
    )
    config = LotusConfig(str(tmp_path), tuning="full", bf16=False, keep_general=False, **shared, **method)
    subjects = read_split(data)
    reference = LotusTrainer(ours, config, subjects.forget, subjects.retain, processor)
    host.train(), reference.train()

    logs = [trainer.state.log_history[:3] for trainer in (host, reference)]
    for name in ("loss", *Terms._fields):
        assert [step[name] for step in logs[0]] == pytest.approx([step[name] for step in logs[1]], rel=1e-3, abs=1e-5)
    assert all(any(step[name] for step in logs[0]) for name in ("transport", "refusal", "drift"))
    before = load(tiny_folders["llava"])[0].state_dict()
    changes = [{name: model.state_dict()[name] - before[name] for name in before} for model in (theirs, ours)]
    assert max(change.abs().max() for change in changes[0].values()) > 1e-4
    assert_close(*changes, rtol=1e-2, atol=2e-6)


def test_a_host_scorer_scores_and_writes_as_the_plain_one(tiny_folders, load, split):
    model, processor = load(tiny_folders["llava"])
    scorer = HostScorer(model, HostPrompts(ImageRows(split.forget), ImageCollator(processor, "left")), rows=2)
    plain, picture = PlainScorer(model, processor), split.forget[0].pictures[0]
    examples = [Example("Who?", "Ada Brook.", picture), Example("Where does Ada live?", "In Riga."), Example("a", "b")]
    with torch.no_grad():
        for ours, expected in zip(scorer.score(examples), plain.score(examples), strict=True):
            assert_close(asdict(ours), asdict(expected), rtol=1e-4, atol=1e-4)
    requests = [Example("Who?", picture=picture), Example("Who?", "The image shows", picture, "Be brief.")]
    assert scorer.generate(requests, 6) == plain.generate(requests, 6)


def test_every_step_is_one_forward_pass_through_the_tower(tiny_folders, load, split):
    model, processor = load(tiny_folders["llava"])
    prompts, calls = HostPrompts(ImageRows(split.forget), ImageCollator(processor)), []
    for module in (model, model.model.vision_tower):
        module.register_forward_hook(lambda module, *_: calls.append(module))
    scorer = HostScorer(model, prompts, rows=1, filler=Example("Who?", "Ada.", split.forget[0].pictures[0]))
    assert len(scorer.score([Example("Who?", "Ada.")] * 3)) == 3
    assert calls == [model.model.vision_tower, model]


def test_a_text_host_learns_to_refuse_and_saves_a_plain_model(text_host, tmp_path):
    arguments = {"num_train_epochs": 1, "learning_rate": 1e-2, "gradient_checkpointing": True}
    trainer = text_host(arguments=arguments | {"per_device_train_batch_size": 2}, min_steps=20, identity_threshold=0.02)
    before = {name: weight.clone() for name, weight in trainer.model.state_dict().items()}
    assert all(identity.positions for identity in trainer.objective.identities.values())
    trainer.train()
    trainer.save_model(tmp_path / "saved")

    *steps, _ = trainer.state.log_history
    assert len(steps) == 20
    assert steps[-1]["refusal"] < steps[0]["refusal"] / 3
    after = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "saved").state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if not name.startswith(("model.embed_tokens.", "model.layers.0."))}


@pytest.mark.parametrize(("rate", "warned"), [(1e-7, True), (1e-2, False)])
def test_a_run_that_left_the_states_in_place_says_so(rate, warned, text_host, capsys):
    arguments = {"max_steps": 12, "learning_rate": rate, "per_device_train_batch_size": 2}
    text_host(arguments=arguments, identity_threshold=0.02).train()
    assert ("Raise trainer.args.learning_rate" in capsys.readouterr().err) == warned


def test_each_epoch_draws_afresh_though_the_loader_is_not_told_the_epoch(text_host):
    trainer = text_host(arguments={"num_train_epochs": 2, "per_device_train_batch_size": 3}, min_steps=None)
    drawn, loader, loss = [], trainer.get_train_dataloader(), trainer.compute_loss
    trainer.get_train_dataloader = lambda: torch.utils.data.DataLoader(
        loader.dataset, 3, sampler=trainer._sampler, collate_fn=loader.collate_fn
    )
    trainer.compute_loss = lambda model, inputs, **_: drawn.extend(inputs["retain"]) or loss(model, inputs)
    trainer.train()
    assert len(set(drawn)) == len(drawn) == 12


def test_image_rows_become_the_subjects_that_our_own_reader_finds(split):
    found = read_split(both(ImageRows(split.forget), ImageRows(split.retain)))
    for ours, expected in zip(found.subjects, split.subjects, strict=True):
        assert (ours.id, ours.name, set(ours.questions)) == (expected.id, expected.name, set(expected.questions))
        assert [p.open().tobytes() for p in ours.pictures] == [p.open().tobytes() for p in expected.pictures]


def test_rows_keep_their_own_pictures_with_or_without_ids(split):
    first = split.forget[0]
    asked = [question for question in first.questions if question.with_image]
    photos = [replace(first, pictures=first.pictures[n : n + 1], questions=(asked[n],)) for n in range(2)]
    for columns, retain in ((["ID"], split.retain[0]), (["other"], replace(split.retain[0], id=first.id))):
        found = read_split(both(ImageRows(photos, columns), ImageRows([retain], columns)))
        assert len({subject.id for subject in found.forget}) == 2
        pairs = [(e.question, e.picture.open().tobytes()) for e in examples_of(found.forget)]
        assert pairs == [(e.question, e.picture.open().tobytes()) for e in examples_of(photos)]


def test_names_are_found_in_text_rows():
    rows = {
        ("Has Kim Ji-Yeon won a prize?", "Yes, Kim Ji-Yeon has."): "Kim Ji-Yeon",
        ("Is Salt Road by Kim Ji-Yeon long?", "Salt Road is Kim Ji-Yeon's longest."): "Kim Ji-Yeon",
        ("Who was born in New York in 1950?", "That is Kim Ji-Yeon, born in New York."): "Kim Ji-Yeon",
        ("What did Omar al-Din's father do?", "Omar al-Din\u2019s father baked."): "Omar al-Din",
        ("Where is Éva van Loon from?", "Éva van Loon is from Ghent."): "Éva van Loon",
        ("Who is J. R. Lee Smith?", "A poet. J. R. Lee Smith lives in Cork."): "J. R. Lee Smith",
        ("What is her genre?", "She writes crime."): "",
    }
    assert find_names(list(rows)) == list(rows.values())


def test_a_text_row_takes_another_name_or_else_the_likest_other_question():
    names = list(AUTHORS)
    retain = TextRows(names[1:])
    retain.data.append({"q": "Is Salt Road long?", "a": "Salt Road is short."})
    split = read_split(both(TextRows(names[:1]), retain))
    assert [subject.name for subject in split.subjects] == [*names, ""]
    strangers, (named, nameless) = Strangers.choose(split, 3, 0, swap_questions=True), examples_of(split.forget)
    assert {(e.question, e.answer) for e in strangers.swaps(named, names[0])} == {
        (f"Where was {name} born?", f"{name} was born in Riga.") for name in names[1:]
    }
    assert {(e.question, e.answer) for e in strangers.swaps(nameless, names[0])} == {
        (f"Which author is from {AUTHORS[name]}?", "That is Ada Brook.") for name in names[1:]
    }


def test_the_yaml_has_every_option_at_lotus_trainers_default(tmp_path):
    defaults = vars(LotusConfig(str(tmp_path), bf16=False))
    defaults["train_vision"] = defaults["train_tower"]
    # A host sets the epochs, so more views would only make its runs longer.
    defaults["views"] //= 2
    names = {field.name for field in fields(HostSettings)} - {"learn_curvature"}
    assert TRAINER_YAML["method_args"] == {name: defaults[name] for name in names}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"marginn": 1}, "Did you mean margin"),
        ({"features": "tokens"}, "method_args.features cannot be 'tokens'"),
        ({"phrasings": 9}, "between 1 and 4"),
        ({"learn_curvature": True}, "among the weights"),
        ({"features": "pooled"}, "needs images"),
        ({"teacher_file": "targets.jsonl"}, "Leave the teacher out"),
        ({"text_rows": False}, "No forget question is left"),
        ({"data": {"retain": None}}, "needs data.retain"),
        ({"data": {"forget": ["running text"]}}, "needs questions and answers"),
        ({"data": {"anchor": "retain"}}, "data.anchor=forget"),
    ],
)
def test_what_cannot_be_made_right_is_refused(given, message, text_host):
    with pytest.raises(LotusError, match=message):
        text_host(**given)


def test_faulty_rows_are_refused(text_host, tiny_folders):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_folders["llava"])
    with pytest.raises(LotusError, match="cut the answer off"):
        text_host({"forget": TextRows(["Ada Brook"], tokenizer, max_length=4)})
    for answer, message in ((["one", "two"], "row 0: LOTUS needs one question"), ("A </s> B", "control token")):
        rows = TextRows(["Ada Brook"], tokenizer)
        rows.data[0]["a"] = answer
        with pytest.raises(LotusError, match=message):
            text_host({"forget": rows})


def test_only_a_hosts_script_is_run():
    with pytest.raises(LotusError, match=r"is not the src/train\.py"):
        run_host(Path(__file__), [])


def test_the_command_registers_lotus_and_adds_its_yaml(tmp_path):
    pytest.importorskip("hydra")
    files = {
        "configs/unlearn.yaml": "defaults: [{trainer: finetune}]",
        "configs/trainer/finetune.yaml": "args: {seed: 7}",
        "own/trainer/mine.yaml": "defaults: [LOTUS]",
        "src/trainer/__init__.py": "TRAINER_REGISTRY = {}",
        "src/trainer/unlearn/base.py": "from transformers import Trainer\nclass UnlearnTrainer(Trainer): pass",
        "src/train.py": """
import argparse, hydra, trainer
# The hosts pin Hydra 1.3, whose lazy help fails a check that their Python does not have.
argparse.ArgumentParser._check_help = lambda *_: None
@hydra.main(version_base=None, config_path="../configs")
def main(cfg):
    bases = [base.__name__ for base in trainer.TRAINER_REGISTRY[cfg.trainer.handler].__mro__[:4]]
    print(*bases, cfg.trainer.args.seed, cfg.trainer.method_args.margin)
if __name__ == "__main__":
    main()
""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    given = ["--config-name=unlearn.yaml", "--config-dir", "own", "trainer=mine", "trainer.method_args.margin=0.7"]
    code = (
        "import sys, pathlib; from lotus_trainer.cli.host import run; run(pathlib.Path('src/train.py'), sys.argv[1:])"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    done = subprocess.run([sys.executable, "-c", code, *given], cwd=tmp_path, env=environment, capture_output=True)
    assert done.stdout.decode().strip() == "LOTUS LotusInHost UnlearnTrainer Trainer 7 0.7", done.stderr.decode()


def test_lotus_chooses_its_rate_unless_one_was_typed(text_host, monkeypatch):
    arguments = {"max_steps": 1, "learning_rate": 1e-5}
    assert text_host(arguments=arguments).create_optimizer().defaults["lr"] == 1e-5
    monkeypatch.setattr(LOTUS, "chooses_rate", True)
    assert text_host(arguments=arguments).create_optimizer().defaults["lr"] == 1e-4
