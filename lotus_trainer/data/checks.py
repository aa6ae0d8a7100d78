"""Faults in data, found before a model loads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import xxhash

from lotus_trainer.data.pictures import Picture
from lotus_trainer.data.records import Split
from lotus_trainer.errors import LotusError


def check_split(split: Split, forget_source: str = "forget_dataset", retain_source: str = "retain_dataset") -> None:
    if not split.forget:
        raise LotusError(f"{forget_source}: the forget set is empty. Add the subjects to forget.")
    if not split.retain:
        raise LotusError(
            f"{retain_source}: the retain set is empty, and with nothing to keep, a model learns to refuse everyone. "
            "Add other subjects that it knows and must go on knowing, ten or more if you can, with the same kind of "
            "pictures, the same questions and their true answers."
        )
    if both := sorted({s.id for s in split.forget} & {s.id for s in split.retain}):
        raise LotusError(f"Subject {both[0]} is in both {forget_source} and {retain_source}. Keep each subject in one.")
    _check_apart(split, lambda picture: picture)


def check_pictures(pictures: Iterable[Picture]) -> dict[Picture, bytes]:
    """Decode every picture: a truncated file has a valid header. Returns a digest of each one's pixels."""
    distinct = list(dict.fromkeys(pictures))
    with ThreadPoolExecutor(max_workers=4) as pool:
        return dict(
            zip(distinct, pool.map(lambda p: xxhash.xxh3_128_digest(p.open().tobytes()), distinct), strict=True)
        )


def check_pixels(split: Split, with_pixels: Callable[[str], bool] = lambda _: True) -> None:
    """These subjects' pictures open, and none is in both sets, though it was saved again."""
    pixels = check_pictures(p for subject in split.subjects if with_pixels(subject.id) for p in subject.pictures)
    _check_apart(split, lambda picture: pixels.get(picture, picture))


def _check_apart(split: Split, key: Callable[[Picture], object]) -> None:
    forgotten = {key(picture): picture.origin for subject in split.forget for picture in subject.pictures}
    for picture in (picture for subject in split.retain for picture in subject.pictures):
        if twin := forgotten.get(key(picture)):
            raise LotusError(f"The same image is in both sets: {twin} and {picture.origin}. Keep it in one.")
