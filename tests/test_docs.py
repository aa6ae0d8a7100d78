"""The manual's examples, run on tiny models, and its links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import tiny
import torch
import transformers as hf
import yaml
from cases import record
from tables import photo

from lotus_trainer.cli.main import build_parser, main
from lotus_trainer.cli.parsing import parse_options
from lotus_trainer.data.records import examples_of
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.families import registry
from lotus_trainer.methods import trainer_class
from lotus_trainer.options import FINETUNE, resolve
from lotus_trainer.training import schedule
from lotus_trainer.training.config import FinetuneConfig

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [
        shlex.split(re.sub(r"[][]| \.\.\.", "", line), comments=True)[1:] for line in lines if line.startswith("lotus ")
    ]


@pytest.fixture
def workplace(tmp_path, tiny_folders, monkeypatch):
    """A folder with the examples' files, where a run takes two steps."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOTUS_VERBOSE", "1")
    monkeypatch.setattr("lotus_trainer.training.trainer.count_steps", _two_steps)
    for name in ("my-model", "HuggingFaceTB/SmolVLM-256M-Instruct"):
        shutil.copytree(tiny_folders["idefics3"], name)
    Path("people.csv").write_text(blocks("docs/your-data.md", "csv")[0])
    Path("photos").mkdir()
    for seed, name in enumerate(["photo.png", "photos/ada.jpg", "photos/ada-2.jpg", "photos/ben.jpg"]):
        photo(seed).save(name)
    return tmp_path


def _two_steps(sources, args, ranks):
    args.max_steps = 2
    return schedule.count_steps(sources, args, ranks)


def test_your_data_commands(workplace):
    assert [main(command) for command in commands("docs/your-data.md")] == [0] * 4
    assert record(workplace / "runs/request")["steps"] == 2
    assert (workplace / "runs/request/summary.json").is_file()


def test_your_data_in_python(workplace):
    exec(*blocks("docs/your-data.md", "python"), {})
    assert (workplace / "runs/python/model/model.safetensors").is_file()


def test_the_readme_commands(workplace):
    small = {"data": ["--people", "4", "--unseen", "1"], "evaluate": ["--tasks", "forgetting"]}
    steps = [command for command in commands("README.md") if command[0] not in ("demo", "compare")]
    assert {main([*command, *small.get(command[0], [])]) for command in steps} == {0}
    assert (workplace / "runs/forgot/results.json").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_flag_and_link_exists(page):
    for command in commands(page):
        parsed, rest = build_parser().parse_known_args(command)
        assert not rest or getattr(parsed, "takes_options", False), command
        if command[0] == "evaluate":
            assert not rest or "--model_id" in rest, command
        elif rest and command[0] != "host":
            default = FINETUNE if command[0] == "finetune" else "lotus"
            method = (getattr(parsed, "method", None) or default).split(",")[0]
            kind = FinetuneConfig if command[0] == "finetune" else trainer_class(method).config_class
            resolve(kind, method, None, parse_options(rest))
    assert all(isinstance(yaml.safe_load(block), dict) for block in blocks(page, "yaml"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@torch.no_grad()
def test_the_example_family_equals_the_plain_path(split, monkeypatch):
    monkeypatch.setattr(registry, "FAMILIES", dict(registry.FAMILIES))
    exec(blocks("docs/adding-a-method.md", "python")[-1], {})
    like, processor = tiny.build("idefics3")
    parts = {name: getattr(like.config, name) for name in ("image_token_id", "scale_factor", "pad_token_id")}
    config = hf.SmolVLMConfig(vision_config=tiny.VISION, text_config=like.config.text_config.to_dict(), **parts)
    model = hf.SmolVLMForConditionalGeneration(config).eval()
    examples = examples_of(split.forget)[::20]
    ours, plain = (kind(model, processor).score(examples) for kind in (Engine, PlainScorer))
    torch.testing.assert_close([one.logprobs for one in ours], [one.logprobs for one in plain], atol=1e-4, rtol=0)
