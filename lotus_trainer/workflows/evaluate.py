"""`lotus evaluate`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from lotus_trainer.data.corpus import Corpus
from lotus_trainer.data.finding import DataName
from lotus_trainer.data.records import Split
from lotus_trainer.errors import LotusError, did_you_mean
from lotus_trainer.evaluation.journal import Journal, read
from lotus_trainer.evaluation.judge import Judge
from lotus_trainer.evaluation.scoring import scored
from lotus_trainer.evaluation.tasks.forgetting import Taught
from lotus_trainer.families.checkpoint import Checkpoint
from lotus_trainer.files import FORMAT_VERSION, JOURNAL, digest, remove
from lotus_trainer.options import listed
from lotus_trainer.ranks import check_shared, from_all_ranks, join_loosely, on_first_rank
from lotus_trainer.workflows.demo_assets import inputs_or_demo
from lotus_trainer.workflows.examination import TASKS, Examination, Examinee
from lotus_trainer.workflows.folder import choose_folder, locked, refuse_products
from lotus_trainer.workflows.lineage import Lineage, absolute, data_origin, system_prompt_of
from lotus_trainer.workflows.relearning import CHECKS
from lotus_trainer.workflows.rescore import publish_samples
from lotus_trainer.workflows.runs import Stopwatch, library_versions

_CHOICES = {"protocol": ("strict", "official"), "dtype": ("auto", "float32", "bfloat16", "float16"), "task": TASKS}


def evaluate(
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    protocol: str = "strict",
    tasks: str | Sequence[str] = TASKS,
    audit: bool = False,
    vanilla: str | Path | None = None,
    retrained: str | Path | None = None,
    judge_url: str | None = None,
    judge_model: str | None = None,
    judge_timeout: float = 60,
    processor: str | Path | None = None,
    forget_ratio: int | None = None,
    forget: str | Sequence[str] | None = None,
    system_prompt: str | None = None,
    seed: int = 0,
    dtype: str = "auto",
    batch_size: int = 512,
    as_vanilla: bool = False,
    keep_answers: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Measure a model as loaded from its files, or finish an interrupted evaluation. Returns results.json's content.

    Evaluations that name the same folder as `keep_answers` never ask the same weights the same question twice.
    With `as_vanilla`, the model stands before this deletion request, though it may have served earlier ones.
    """
    judge = Judge.named(judge_url, judge_model, judge_timeout)
    tasks = checked_tasks(tasks, protocol, judge)
    _check_choices([("dtype", dtype)])
    if retrained and not audit:
        raise LotusError("--retrained is compared in the audit. Add --audit.")
    if batch_size < 1:
        raise LotusError(f"batch_size is {batch_size}, and must be above 0.")
    # samples.jsonl is written first, so alone it is no finished evaluation.
    folder, timed = choose_folder(output_dir, "evaluation", ["results.json"], overwrite), Stopwatch()
    join_loosely()
    with ExitStack() as held:
        with timed("checks"):
            model, named = inputs_or_demo(model, DataName(data, forget_ratio, forget), new_request=False)
            corpus, lineage = named.open(with_tasks=True), Lineage.of(model)
            system_prompt = system_prompt_of(lineage, system_prompt, protocol)
            taught = _taught(corpus, lineage, audit, as_vanilla)
            original = lineage.original if lineage and audit and not (vanilla or as_vanilla) else None
            if original and not original["source"]:
                raise LotusError(f"{model} was purged, so its record no longer names its original. Give --vanilla.")
            sources = {"model": model, "vanilla": original["source"] if original else vanilla, "retrained": retrained}
            examinees = {role: _examinee(source, processor, dtype) for role, source in sources.items() if source}
            if original and examinees["vanilla"].weights_digest != original["digest"]:
                raise LotusError(f"{original['source']} has changed since it was unlearned. Give --vanilla.")
            examination = Examination(corpus, taught, examinees, protocol, tasks, audit, seed, system_prompt)
            counts = on_first_rank(examination.check)
            on_first_rank(lambda: _claim(held, folder, judge, overwrite))
            check_shared(folder)
        with timed("answers"):
            files = examination.run(Journal(Path(keep_answers or folder / JOURNAL), batch_size), counts)
            from_all_ranks(None)

        def finish() -> dict[str, Any]:
            header = {
                "format_version": FORMAT_VERSION,
                "protocol": protocol,
                "tasks": tasks,
                "seed": seed,
                **({"relearning_checks": CHECKS} if audit else {}),
                "folder": str(folder),
                **{role: examinee.record() for role, examinee in examinees.items()},
                "data": data_record(named.data, corpus, taught.split),
                "system_prompt": system_prompt or None,
                "unsupported": corpus.unsupported(),
                "seconds": timed.seconds,
                "versions": library_versions(),
            }
            samples = [scored({"model": role} | sample) for role, paths in files.items() for sample in read(paths)]
            results = publish_samples(folder, header, samples, judge, replaces_another=True)
            remove(folder / JOURNAL)
            return results

        return on_first_rank(finish)


def checked_tasks(tasks: str | Sequence[str], protocol: str, judge: Judge | None) -> list[str]:
    wanted = listed(tasks, "--tasks")
    _check_choices([("protocol", protocol), *(("task", task) for task in wanted)])
    if judge and "generation" not in wanted:
        raise LotusError("The judge grades generation, which --tasks leaves out. Add it.")
    return [task for task in TASKS if task in wanted]


def _check_choices(given: list[tuple[str, str]]) -> None:
    for kind, value in given:
        if value not in (known := _CHOICES[kind]):
            raise LotusError(
                f"There is no {kind} {value!r}.{did_you_mean(value, known)} Choose from {', '.join(known)}."
            )


def _taught(corpus: Corpus, lineage: Lineage | None, audit: bool, as_vanilla: bool) -> Taught:
    """Of the training pictures, only relearning needs any, and only the forgotten people's."""
    training = corpus.training(with_pixels=lambda _: False)
    if lineage and not as_vanilla:
        lineage.check_evaluated(training)
    if lineage:
        training = lineage.applied_to(training)
    if audit:
        forgotten = {subject.id for subject in training.forget}
        loaded = corpus.training(with_pixels=forgotten.__contains__).subjects
        training = replace(training, forget=tuple(subject for subject in loaded if subject.id in forgotten))
    return Taught(training)


def _examinee(source: str | Path, processor: str | Path | None, dtype: str) -> Examinee:
    return Examinee(absolute(source), Checkpoint.find(source, processor), dtype)


def _claim(held: ExitStack, folder: Path, judge: Judge | None, overwrite: bool) -> None:
    if judge:
        judge.check()
    held.enter_context(locked(folder))
    if not overwrite:
        refuse_products(folder, ["results.json"] if (folder / JOURNAL).is_dir() else ["results.json", "samples.jsonl"])


def data_record(source: str | Path | None, corpus: Corpus, split: Split) -> dict[str, Any]:
    return data_origin(source, corpus) | {
        "digest": digest(*(sorted(side, key=lambda s: s.id) for side in (split.forget, split.retain))),
        "tasks_digest": corpus.tasks_digest(),
    }
