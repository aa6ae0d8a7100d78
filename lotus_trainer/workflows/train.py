"""`lotus finetune` and `lotus unlearn`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lotus_trainer.errors import Diverged
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.files import FORMAT_VERSION, UNFINISHED, UNLEARNED, digest, digest_files, remove, write_json
from lotus_trainer.methods import check_method
from lotus_trainer.progress import say
from lotus_trainer.ranks import check_shared, on_first_rank
from lotus_trainer.training.checkpoints import latest_checkpoint
from lotus_trainer.workflows.folder import begin, end, locked
from lotus_trainer.workflows.lineage import TAUGHT
from lotus_trainer.workflows.plan import PRODUCTS, Plan, make_plan
from lotus_trainer.workflows.runs import Stopwatch, library_versions

# These change no weight, so a run may resume with others.
INCIDENTAL = ("output_dir", "local_rank", "log", "save_", "report_to", "run_name", "disable_tqdm", "resume_", "ddp_")


def finetune(
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    retain_only: bool = False,
    earlier_run: str | Path | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Path:
    """Teach a base model the data's subjects, or only the retained ones. Returns the run's folder."""
    name, given = "retrained" if retain_only else "vanilla", {"model": model, "data": data} | options
    return _train(make_plan(name, output_dir, config, overwrite, given, earlier_run), overwrite)


def unlearn(
    method: str = "lotus",
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    earlier_run: str | Path | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Path:
    """Make a model forget the data's forget set, or finish an interrupted run. Returns the run's folder."""
    check_method(method)
    given = {"model": model, "data": data} | options
    return _train(make_plan(method, output_dir, config, overwrite, given, earlier_run), overwrite)


def _train(plan: Plan, overwrite: bool) -> Path:
    folder, timed = plan.folder, Stopwatch()
    with ExitStack() as held:

        def claim() -> str:
            held.enter_context(locked(folder))
            weights = plan.checkpoint.digest()
            begin(folder, _settings(plan, weights), PRODUCTS, overwrite)
            return weights

        weights_digest = on_first_rank(claim)
        check_shared(folder)
        if checkpoint := latest_checkpoint(folder):
            say(f"Resuming from {checkpoint}")
        with timed("loading"):
            model = plan.checkpoint.load_model(plan.dtype, plan.args.device)
            setattr(model.config, UNLEARNED, bool(plan.forgotten) or not plan.history_complete)
        with timed("preparation"):
            method = plan.method(model, plan.args, *plan.datasets, processing_class=plan.processor)
            method.exporter.source, method.exporter.method = plan.checkpoint, plan.name
        try:
            with timed("training"):
                method.train(resume_from_checkpoint=True)
            with timed("export"):
                method.save_model(folder / UNFINISHED / "model")
        except Diverged:
            on_first_rank(lambda: end(folder))
            raise
        on_first_rank(lambda: _publish(plan, method, weights_digest, timed))
    return folder


def _settings(plan: Plan, weights_digest: str) -> dict[str, Any]:
    """All that decides the weights."""
    options = {name: value for name, value in plan.args.to_dict().items() if not name.startswith(INCIDENTAL)}
    inputs = {"model": weights_digest, "data": digest(plan.split), "processor": digest(plan.processor.to_json_string())}
    if teacher_file := options.get("teacher_file"):
        inputs["teacher file's content"] = digest_files([Path(teacher_file)])
    return {"method": plan.name, **inputs, "number of ranks": plan.args.world_size, **options}


def _original(plan: Plan, weights_digest: str) -> dict[str, str] | None:
    """The model that knew everyone, which the audit's probes must be able to catch."""
    if plan.name in TAUGHT:
        return None
    if plan.earlier and plan.earlier.original:
        return plan.earlier.original
    same = plan.named_model == plan.model
    return {
        "source": plan.named_model,
        "digest": weights_digest if same else Checkpoint.find(plan.named_model).digest(),
    }


def _publish(plan: Plan, method: Any, weights_digest: str, timed: Stopwatch) -> None:
    """run.json goes first and comes last, so that it never stands beside another run's model."""
    folder, work = plan.folder, plan.folder / UNFINISHED
    exported = Checkpoint.find(work / "model")
    record = {
        "format_version": FORMAT_VERSION,
        "method": plan.name,
        "model": {"source": plan.model, "digest": weights_digest},
        "exported": {"digest": exported.digest(), "dtype": exported.stored_dtype},
        "data": plan.data | {"digest": digest(plan.split)},
        "forgotten": plan.forgotten,
        "history_complete": plan.history_complete,
        "recipe": plan.recipe,
        "original": _original(plan, weights_digest),
        "seed": plan.args.seed,
        "ranks": plan.args.world_size,
        "preparation": method.preparation,
        "seconds": timed.seconds,
        "versions": library_versions(),
        "config": plan.args.to_dict(),
        **method.summary(),
    }
    write_json(work / "run.json", record)
    for name in PRODUCTS:
        remove(folder / name)
    for name in ("model", "run.json"):
        (work / name).rename(folder / name)
    end(folder)
