"""Options from presets, a YAML file and flags, checked against a config class."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from lotus_trainer.errors import LotusError, did_you_mean, first_line
from lotus_trainer.methods import list_methods, preset

# The command itself sets these.
_RESERVED = {"output_dir", "bf16", "fp16", "dataset_kwargs", "remove_unused_columns"}
# What a run works on. A file may name these too.
INPUTS: dict[str, Any] = dict.fromkeys(("model", "processor", "data"), str | Path)
INPUTS |= {"forget_ratio": int, "forget": str | list[str]}
# A flag for one of these that is None was not given.
NAMED = (*INPUTS, "system_prompt")
FINETUNE = "finetune"
# Beside a method's options: where `lotus tune` looks for them, and its record of having found them.
_NOTES = ("search", "tuned")


@dataclass(frozen=True)
class Layer:
    """One block of a file."""

    path: Path
    options: dict[str, Any]
    notes: dict[str, Any]


def resolve(config_class: Any, method: str, config: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The method's preset, then `config` (a preset's name or a file), then `overrides`; later ones win."""
    options = {name: value for layer in layers(config_class, method, config) for name, value in layer.options.items()}
    return options | checked(config_class, overrides, "")


def layers(config_class: Any, method: str, config: str | Path | None) -> list[Layer]:
    paths = [preset(method), config_path(config) if config else None]
    return [layer for path in filter(None, paths) for layer in _from_file(config_class, method, path)]


def shared_options(config_class: Any, config: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """What `config` and `overrides` say to all methods alike, as far as `config_class` knows it."""
    known = {field.name for field in fields(config_class)} | INPUTS.keys()
    blocks = [block for _, block in _blocks("", config_path(config))] if config else []
    given = {spelled(key): value for block in (*blocks, overrides) for key, value in block.items()}
    return checked(config_class, {name: value for name, value in given.items() if name in known}, "")


def listed(given: str | Iterable[object], flag: str) -> list[str]:
    """The distinct items of a list, or of a text with commas."""
    items = (str(item).strip() for item in (given.split(",") if isinstance(given, str) else given))
    if not (distinct := list(dict.fromkeys(filter(None, items)))):
        raise LotusError(f"{flag} is empty. Give one or more, with commas between them.")
    return distinct


def config_path(config: str | Path) -> Path:
    return preset(str(config)) or Path(config).expanduser()


def _from_file(config_class: Any, method: str, path: Path) -> Iterator[Layer]:
    for source, block in _blocks(method, path):
        notes = {spelled(key): block.pop(key) for key in list(block) if spelled(key) in _NOTES}
        yield Layer(source, checked(config_class, block, f"{source}: "), notes)


def _blocks(method: str, path: Path, children: tuple[Path, ...] = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """What the file `extends`, then its own options, then those for this method under `methods`."""
    if path.resolve() in children:
        raise LotusError(f"{path} extends itself. Break the circle.")
    content = _read_yaml(path)
    special = {spelled(key): content.pop(key) for key in list(content) if spelled(key) in ("extends", "methods")}
    parents = special.get("extends") or []
    for parent in map(str, parents if isinstance(parents, list) else [parents]):
        yield from _blocks(method, preset(parent) or path.parent / parent, (*children, path.resolve()))
    sections, known = special.get("methods") or {}, [*list_methods(), FINETUNE]
    if not isinstance(sections, dict) or not all(isinstance(section or {}, dict) for section in sections.values()):
        raise LotusError(f"{path}: under `methods`, write each method's name, with its options indented below it.")
    sections = {spelled(name): section for name, section in sections.items()}
    for name in sections.keys() - map(spelled, known):
        raise LotusError(f"{path}: there is no method {name!r}.{did_you_mean(name, known)}")
    yield path, content
    yield path, dict(sections.get(spelled(method)) or {})


class _UniqueKeys(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := spelled(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _UniqueKeys) or {}
    except OSError as error:
        raise LotusError(f"{path} is not a preset or a readable file ({error.strerror}). Check --config.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise LotusError(f"{path}{line}: {error.problem}. Write one `option: value` on each line.") from None
    except yaml.YAMLError as error:
        raise LotusError(f"{path}: {first_line(error)}. Save it as UTF-8 text.") from None
    if not isinstance(content, dict):
        raise LotusError(f"{path} holds no options. Write one `option: value` on each line.")
    return content


def spelled(key: object) -> str:
    return str(key).strip().casefold().replace("-", "_")


def checked(config_class: Any, given: Mapping[str, Any], where: str) -> dict[str, Any]:
    hints = get_type_hints(config_class)
    types: dict[str, Any] = {f.name: hints[f.name] for f in fields(config_class) if f.init and f.name not in _RESERVED}
    types |= INPUTS
    checked = {}
    for key, value in given.items():
        if (name := spelled(key)) in ("bf16", "fp16"):
            raise LotusError(f"{where}{key} is not an option here. Set dtype to bfloat16 or float32.")
        if name not in types:
            raise LotusError(f"{where}There is no option {key!r}.{did_you_mean(name, types)} See --help.")
        if name == "forget" and not all(
            isinstance(key, str) for key in (value if isinstance(value, list) else [value])
        ):
            raise LotusError(f"{where}Put each subject under {key} in quotes: YAML reads a bare 007 as the number 7.")
        adapter = TypeAdapter(types[name], config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
        try:
            # YAML reads a bare `no` as false, where transformers' strategies mean the word.
            checked[name] = adapter.validate_python("no" if value is False and name.endswith("_strategy") else value)
        except ValidationError as error:
            raise LotusError(f"{where}{key} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    return checked
