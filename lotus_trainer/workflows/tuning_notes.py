"""The `search` and `tuned` blocks of a config: where to look for a method's options, and how they were found."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, TypeAdapter, ValidationError, model_validator

from lotus_trainer.data.records import Subject
from lotus_trainer.errors import LotusError
from lotus_trainer.options import Layer, spelled
from lotus_trainer.workflows.lineage import marks


class Range(BaseModel):
    """Searched on a logarithmic scale."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    low: PositiveFloat
    high: PositiveFloat

    @model_validator(mode="after")
    def _in_order(self) -> Range:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self


class Tuned(BaseModel):
    method: str
    trials: int
    # The marks of each validation person, joined by spaces.
    people: list[str]


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]


def search_space(layers: Sequence[Layer]) -> Space:
    """The last block's, whole."""
    advice = "Under it, write `option: [a, b, c]` or `option: {low: a, high: b}` with 0 < a < b."
    spaces = [_read(layer, "search", Space, advice) for layer in layers if "search" in layer.notes]
    return {spelled(name): values for name, values in spaces[-1].items()} if spaces else {}


def trials_behind(method: str, layers: Sequence[Layer], options: Mapping[str, Any]) -> int:
    """The trials that last chose these options: none if a value that they chose has been replaced."""
    standing = (tuned for layer, tuned in _records(layers) if all(options[k] == v for k, v in layer.options.items()))
    return [0, *(tuned.trials for tuned in standing if spelled(tuned.method) == spelled(method))][-1]


def check_not_tuned_on(layers: Sequence[Layer], forget: Sequence[Subject]) -> None:
    for layer, tuned in _records(layers):
        known = {mark for person in tuned.people for mark in person.split()}
        if seen := [subject.id for subject in forget if not known.isdisjoint(marks(subject))]:
            raise LotusError(
                f"{layer.path} was tuned by forgetting subject {seen[0]}, who is in this forget set, so the figures "
                "would flatter it. Run `lotus tune` on this data and forget ratio, or compare on other people."
            )


def _records(layers: Sequence[Layer]) -> list[tuple[Layer, Tuned]]:
    advice = "Copy it again from the file that `lotus tune` wrote."
    return [(layer, _read(layer, "tuned", Tuned, advice)) for layer in layers if "tuned" in layer.notes]


def _read(layer: Layer, key: str, kind: Any, advice: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(layer.notes[key])
    except ValidationError as error:
        where = " ".join(map(str, (key, *error.errors()[0]["loc"][:1])))
        raise LotusError(f"{layer.path}: `{where}` is not valid. {advice}") from None
