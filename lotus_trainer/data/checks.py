"""Faults in data, found before a model loads."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Split
from lotus_trainer.errors import LotusError


def check_split(split: Split, forget_source: str = "forget_dataset", retain_source: str = "retain_dataset") -> None:
    if not split.forget:
        raise LotusError(f"{forget_source}: the forget set is empty. Add the subjects to forget.")
    if not split.retain:
        raise LotusError(f"{retain_source}: the retain set is empty. Add subjects that the model must keep knowing.")
    if both := sorted({s.id for s in split.forget} & {s.id for s in split.retain}):
        raise LotusError(f"Subject {both[0]} is in both {forget_source} and {retain_source}. Keep each subject in one.")
    forgotten = {picture: picture.origin for subject in split.forget for picture in subject.pictures}
    for picture in (picture for subject in split.retain for picture in subject.pictures):
        if picture in forgotten:
            raise LotusError(
                f"The same image is in both sets: {forgotten[picture]} and {picture.origin}. Keep it in one."
            )


def check_pictures(pictures: Iterable[Picture]) -> None:
    """Decode every picture: a truncated file has a valid header."""
    with ThreadPoolExecutor(max_workers=4) as pool:
        list(pool.map(lambda picture: picture.open().size, pictures))
