"""`lotus finetune` and `lotus unlearn`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.records import Split, examples_of
from lotus_trainer.engine.prompts import Prompter
from lotus_trainer.errors import LotusError, first_line
from lotus_trainer.families.checkpoint import Checkpoint, default_device
from lotus_trainer.files import FORMAT_VERSION, digest, write_json
from lotus_trainer.methods import list_methods, trainer_class
from lotus_trainer.options import resolve
from lotus_trainer.training.launch import join_ranks
from lotus_trainer.training.unlearn import UnlearnTrainer
from lotus_trainer.workflows.demo_assets import BASE_MODEL, demo_data, inputs_or_demo
from lotus_trainer.workflows.lineage import absolute, marks
from lotus_trainer.workflows.runs import Stopwatch, choose_folder, library_versions, make_folder

# An evaluation in the folder describes the model that was there, so it goes when the model is replaced.
_EVALUATION = ("results.json", "samples.jsonl")
_PRODUCTS = ("run.json", "model", *_EVALUATION)


def finetune(
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    retain_only: bool = False,
    processor: str | Path | None = None,
    forget_ratio: int | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Path:
    """Teach a base model the data's subjects, or only the retained ones. Returns the run's folder."""
    from lotus_trainer.training.finetune import FinetuneTrainer

    name = "retrained" if retain_only else "vanilla"
    options = resolve(FinetuneTrainer.config_class, name, config, options)
    folder = choose_folder(output_dir, name, _PRODUCTS, overwrite)
    source = (model or BASE_MODEL, data or demo_data(), forget_ratio)
    return _train(
        name,
        FinetuneTrainer,
        lambda s: [s.retain if retain_only else s.subjects],
        source,
        processor,
        folder,
        options,
    )


def unlearn(
    method: str = "lotus",
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    processor: str | Path | None = None,
    forget_ratio: int | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Path:
    """Make a model forget the data's forget set. Returns the run's folder."""
    if config in list_methods() and config != method:
        raise LotusError(f"{config} is a method, so this run would be misnamed. Use --method {config}.")
    trainer = trainer_class(method)
    options = resolve(trainer.config_class, method, config, options)
    folder = choose_folder(output_dir, method, _PRODUCTS, overwrite)
    return _train(
        method,
        trainer,
        lambda s: [s.forget, s.retain],
        inputs_or_demo(model, data, forget_ratio),
        processor,
        folder,
        options,
    )


def _train(
    name: str,
    trainer_type: Any,
    datasets: Callable[[Split], list[Any]],
    source: tuple[str | Path, str | Path, int | None],
    processor_source: str | Path | None,
    folder: Path,
    options: dict[str, Any],
) -> Path:
    (model, data, forget_ratio), timed = source, Stopwatch()
    with timed("checks"):
        benchmark = Benchmark.find(data, forget_ratio)
        split = benchmark.training()
        checkpoint = Checkpoint.find(model, processor_source)
        if checkpoint.folder.resolve().is_relative_to((folder / "model").resolve()):
            raise LotusError(f"This run would replace its own input, {checkpoint.folder}. Choose another --output-dir.")
        device = torch.device("cpu") if options.get("use_cpu") else default_device()
        dtype = checkpoint.dtype(options.get("dtype", "auto"), device)
        try:
            args = trainer_type.config_class(
                output_dir=str(folder), bf16=dtype == torch.bfloat16, **join_ranks(options)
            )
        except ValueError as error:
            raise LotusError(f"The options are not valid: {first_line(error)}.") from None
        trainer_type.check_inputs(args, split)
        processor = checkpoint.load_processor(args.split_images)
        Prompter(checkpoint.family, processor).check(examples_of(split.subjects))
        make_folder(folder)
    with timed("loading"):
        weights = checkpoint.load_model(dtype, args.device)
    with timed("preparation"):
        trainer = trainer_type(weights, args, *datasets(split), processing_class=processor)
    with timed("training"):
        trainer.train()
    with timed("export"):
        trainer.save_model(folder / "model")
    if args.should_save:
        for stale in _EVALUATION:
            (folder / stale).unlink(missing_ok=True)
        record = {
            "format_version": FORMAT_VERSION,
            "method": name,
            "model": {"source": absolute(model), "digest": checkpoint.digest()},
            "exported": {"digest": Checkpoint.find(folder).digest(), "dtype": Checkpoint.find(folder).stored_dtype},
            "data": {"source": absolute(data), "forget_ratio": benchmark.forget_ratio, "digest": digest(split)},
            "forgotten": [marks(s) for s in split.forget] if isinstance(trainer, UnlearnTrainer) else [],
            "seed": args.seed,
            "ranks": args.world_size,
            "zero_stage": trainer.deepspeed.zero_optimization_stage() if trainer.is_deepspeed_enabled else None,
            "steps": trainer.state.global_step,
            "preparation": trainer.preparation,
            "seconds": timed.seconds,
            "versions": library_versions(),
            "config": args.to_dict(),
            "log": trainer.state.log_history,
        }
        write_json(folder / "run.json", record)
    return folder
