"""All that a training run can settle and check before any weight is loaded."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from lotus_trainer.data.finding import DataName
from lotus_trainer.data.records import Split, examples_of
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.families.checkpoint import Checkpoint, default_device
from lotus_trainer.files import STATES, UNLEARNED
from lotus_trainer.methods import list_methods, trainer_class
from lotus_trainer.options import FINETUNE, INPUTS, NAMED, resolve
from lotus_trainer.training.finetune import FinetuneTrainer
from lotus_trainer.training.launch import join_ranks
from lotus_trainer.training.schedule import check_sources
from lotus_trainer.workflows.demo_assets import BASE_MODEL, demo_data, inputs_or_demo
from lotus_trainer.workflows.folder import choose_folder
from lotus_trainer.workflows.lineage import TAUGHT, Lineage, absolute, data_origin, marks

# An evaluation in the folder describes the model that was there, so it goes when the model is replaced.
PRODUCTS = ("run.json", "model", "results.json", "samples.jsonl", STATES)
_RECIPE = """
    learning_rate num_train_epochs max_steps per_device_train_batch_size gradient_accumulation_steps warmup_steps
    lr_scheduler_type optim weight_decay tuning frozen_blocks train_projector train_tower lora_r lora_alpha lora_dropout
    min_steps split_images questions_per_image views phrasings text_rows keep_general
"""


@dataclass(frozen=True)
class Plan:
    name: str
    method: Any
    args: Any
    model: str
    checkpoint: Checkpoint
    dtype: torch.dtype
    processor: Any
    data: dict[str, Any]
    split: Split
    folder: Path
    earlier: Lineage | None
    # What --model named. `model` differs from it where a method starts from the base model.
    named_model: str
    history_complete: bool

    @property
    def datasets(self) -> tuple[Any, Any]:
        return () if self.name == "retrained" else self.split.forget, self.split.retain

    @property
    def forgotten(self) -> list[list[str]]:
        before = self.earlier.forgotten if self.earlier else []
        if self.name in TAUGHT:
            taught = {mark for side in self.datasets for subject in side for mark in marks(subject)}
            return [subject for subject in before if taught.isdisjoint(subject)]
        return before + [new for new in map(marks, self.split.forget) if new not in before]

    @property
    def recipe(self) -> dict[str, Any]:
        """What `retrain` needs to make vanilla again. A model that was itself taught here may know the subjects."""
        inherited = self.earlier.recipe if self.earlier else {}
        if self.name not in TAUGHT:
            return inherited
        options = {name: value for name, value in self.args.to_dict().items() if name in _RECIPE.split()}
        return options | {"base_model": inherited.get("base_model", self.model)}


def make_plan(
    name: str,
    output_dir: str | Path | None,
    config: str | Path | None,
    overwrite: bool,
    given: dict[str, Any],
    earlier_run: str | Path | None = None,
    dry: bool = False,
) -> Plan:
    """`name` is a method's or one of `TAUGHT`. `given` holds the flags, where an input that is None is not given."""
    if config in list_methods() and config != name:
        raise LotusError(f"{config} is a method, so this run would be misnamed. Use --method {config}.")
    method = FinetuneTrainer if name in TAUGHT else trainer_class(name)
    given = {key: value for key, value in given.items() if value is not None or key not in NAMED}
    options = resolve(method.config_class, FINETUNE if name in TAUGHT else name, config, given)
    model, processor_source, *data = (options.pop(key, None) for key in INPUTS)
    named = DataName(*data)
    folder = choose_folder(output_dir, name, PRODUCTS, overwrite)
    if name in TAUGHT or (dry and not model and not named.data):
        # The demo's vanilla model has the shape of its base, and takes minutes to make.
        model, named = model or BASE_MODEL, replace(named, data=named.data or demo_data())
        if dry and name not in TAUGHT:
            options = {"split_images": False} | ({"base_model": model} if method.starts_from_base else {}) | options
    else:
        model, named = inputs_or_demo(model or options.get("base_model"), named)
    if Path(model).expanduser().resolve() in (folder.resolve(), (folder / "model").resolve()):
        raise LotusError(f"This run would replace its own input, {model}. Choose another --output-dir.")

    corpus = named.open()
    split, earlier = corpus.training(), _earlier(model, earlier_run)
    if name != "vanilla" and not split.forget:
        raise LotusError(f"{named.data} has nobody to forget. Give --data with a forget set.")
    if not (history_complete := _history_complete(model, earlier)) and not earlier_run:
        raise LotusError(
            f"{model} has forgotten people before, and no whole record of them is beside it. Name its run.json with "
            "--earlier-run, or say --earlier-run none if this data holds none of those people."
        )
    if earlier and name != "vanilla":
        split = earlier.applied_to(split)
    elif earlier and earlier_run != "none":
        _check_not_taught_again(model, earlier, split)
    named_model, options = absolute(model), _with_inherited(options, earlier, method.starts_from_base)
    if method.starts_from_base and not (model := options.get("base_model")):
        raise LotusError(f"{name} starts from the model that never knew the subjects. Name it with --base-model.")

    checkpoint = Checkpoint.find(model, processor_source, download=not dry)
    if checkpoint.folder.resolve().is_relative_to((folder / "model").resolve()):
        raise LotusError(f"This run would replace its own input, {checkpoint.folder}. Choose another --output-dir.")
    device = torch.device("cpu") if options.get("use_cpu") else default_device()
    dtype = checkpoint.dtype(options.get("dtype", "auto"), device)
    args = make_arguments(method.config_class, folder, dtype, options, dry)
    processor = checkpoint.load_processor(args.split_images)
    plan = Plan(
        name, method, args, absolute(model), checkpoint, dtype, processor,
        data_origin(named.data, corpus), split, folder, earlier, named_model, history_complete,
    )  # fmt: skip
    method.check_inputs(args, split, checkpoint.config())
    check_sources(method.sources(args, *plan.datasets))
    Prompter(checkpoint.family, processor).check(examples_of(split.subjects), args.system_prompt)
    return plan


def _earlier(model: str | Path, earlier_run: str | Path | None) -> Lineage | None:
    if earlier_run is None or earlier_run == "none":
        return Lineage.of(model)
    path = Path(earlier_run).expanduser()
    named = Lineage.read(path / "run.json" if path.is_dir() else path)
    if named.exported_digest != Checkpoint.find(model).digest():
        raise LotusError(f"{named.path} is not the record of the run that made {model}. Name that run's.")
    return named


def _history_complete(model: str | Path, earlier: Lineage | None) -> bool:
    if earlier:
        return earlier.history_complete
    return not getattr(Checkpoint.find(model, download=False).config(), UNLEARNED, False)


def _check_not_taught_again(model: str | Path, earlier: Lineage, split: Split) -> None:
    if again := next((subject for subject in split.subjects if earlier.forgot(subject)), None):
        raise LotusError(
            f"This would teach {model} subject {again.id} again, whom it was made to forget. "
            "Use --retain-only, or say --earlier-run none if that is what you want."
        )


def _with_inherited(options: dict[str, Any], earlier: Lineage | None, from_base: bool) -> dict[str, Any]:
    """The earlier run's system prompt and, for a method that repeats its training, its recipe."""
    if earlier and earlier.system_prompt:
        options = {"system_prompt": earlier.system_prompt} | options
    if not from_base:
        return options
    # An inherited max_steps would override epochs that were asked for.
    length = {"max_steps": -1} if "num_train_epochs" in options else {}
    return (earlier.recipe if earlier else {}) | length | options


def make_arguments(config_class: Any, folder: Path, dtype: torch.dtype, options: dict[str, Any], dry: bool) -> Any:
    """A dry run is asked about a launch that it is not part of, perhaps from a machine with no GPU."""
    launch = {key: options[key] for key in ("offload", "deepspeed") if key in options}
    options = {key: value for key, value in options.items() if key not in launch} if dry else join_ranks(options)
    if dry and "gradient_checkpointing" not in options:
        options = {"activation_checkpointing": True} | options
    try:
        if isinstance(launch.get("deepspeed"), str):
            json.loads(Path(launch["deepspeed"]).read_bytes())
        args = config_class(output_dir=str(folder), bf16=dtype == torch.bfloat16 and not dry, **options)
    except (ValueError, OSError) as error:
        raise LotusError(f"The options are not valid: {first_line(error)}.") from None
    args.offload = launch.get("offload", args.offload)
    return args
