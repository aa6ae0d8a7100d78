"""`lotus data make` and `lotus data check`."""

from collections.abc import Sequence
from pathlib import Path

from lotus_trainer.data.checks import check_pictures
from lotus_trainer.data.demo.layout import write_benchmark
from lotus_trainer.data.finding import DataName
from lotus_trainer.data.population import Population
from lotus_trainer.errors import LotusError
from lotus_trainer.files import staged
from lotus_trainer.progress import say


def data_make(
    output_dir: str | Path,
    seed: int = 0,
    people: int = 20,
    forget: int | None = None,
    unseen: int = 10,
    sparse: bool = False,
) -> Path:
    """Write a demo benchmark. By default a quarter of its people are to be forgotten."""
    folder = Path(output_dir).expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise LotusError(f"{folder} is not an empty folder. Choose a new one.")
    with staged(folder.resolve()) as draft:
        write_benchmark(draft, seed, people, max(1, people // 4) if forget is None else forget, unseen, sparse)
    return folder


def data_check(
    data: str | Path, forget_ratio: int | None = None, forget: str | Sequence[str] | None = None
) -> dict[str, dict[str, int]]:
    """Read the data as training and evaluation would, and count what each split holds."""
    corpus = DataName(data, forget_ratio, forget).open(with_tasks=True)
    training = corpus.training()
    population = Population(training.subjects)
    sides = {"forget": training.forget, "retain": training.retain}
    if corpus.has("test"):
        held_out, forgotten = list(corpus.held_out(training)), {subject.id for subject in training.forget}
        check_pictures(picture for subject in held_out for picture in subject.pictures)
        sides["forget, held out"] = tuple(subject for subject in held_out if subject.id in forgotten)
        sides["retain, held out"] = tuple(subject for subject in held_out if subject.id not in forgotten)
    counts = {}
    for name, subjects in sides.items():
        questions = [question for subject in subjects for question in subject.questions]
        counts[name] = {
            "subjects": len(subjects),
            "pictures": sum(len(subject.pictures) for subject in subjects),
            "questions": len(questions),
            "rows": sum(1 for subject in subjects for _ in subject.pairs()),
            "text-only": sum(not question.with_image for question in questions),
            "visible": sum(question.visible for question in questions),
            "guessable": sum(population.guessable(question) and not question.visible for question in questions),
            "no fact found": sum(question.fact is None for question in questions),
        }
    for probe, reason in corpus.unsupported().items():
        say(f"Limited or no test of {probe}: {reason}.")
    return counts
