"""Options from presets, a YAML file and flags, checked against a config class."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from lotus_trainer.errors import LotusError, did_you_mean, first_line
from lotus_trainer.methods import list_methods, preset

# The command itself sets these.
_RESERVED = {"output_dir", "bf16", "fp16", "dataset_kwargs", "remove_unused_columns"}
# What a run works on. A file may name these too.
INPUTS: dict[str, Any] = {"model": str | Path, "processor": str | Path, "data": str | Path, "forget_ratio": int}
FINETUNE = "finetune"


def resolve(config_class: Any, method: str, config: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The method's preset, then `config` (a preset's name or a file), then `overrides`; later ones win."""
    paths = [preset(method), preset(str(config)) or Path(config).expanduser() if config else None]
    options: dict[str, Any] = {}
    for path in filter(None, paths):
        options |= _from_file(config_class, method, path)
    return options | _checked(config_class, overrides, "")


def _from_file(config_class: Any, method: str, path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """What the file `extends`, then its own options, then those for this method under `methods`."""
    if path.resolve() in children:
        raise LotusError(f"{path} extends itself. Break the circle.")
    content, options = _read_yaml(path), dict[str, Any]()
    special = {_spelled(key): content.pop(key) for key in list(content) if _spelled(key) in ("extends", "methods")}
    parents = special.get("extends") or []
    for parent in map(str, parents if isinstance(parents, list) else [parents]):
        options |= _from_file(config_class, method, preset(parent) or path.parent / parent, (*children, path.resolve()))
    sections, known = special.get("methods") or {}, [*list_methods(), FINETUNE]
    if not isinstance(sections, dict) or not all(isinstance(section or {}, dict) for section in sections.values()):
        raise LotusError(f"{path}: under `methods`, write each method's name, with its options indented below it.")
    sections = {_spelled(name): section for name, section in sections.items()}
    for name in sections.keys() - map(_spelled, known):
        raise LotusError(f"{path}: there is no method {name!r}.{did_you_mean(name, known)}")
    for given in (content, sections.get(_spelled(method)) or {}):
        options |= _checked(config_class, given, f"{path}: ")
    return options


class _UniqueKeys(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := _spelled(key.value)) in seen:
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


def _spelled(key: object) -> str:
    return str(key).strip().casefold().replace("-", "_")


def _checked(config_class: Any, given: Mapping[str, Any], where: str) -> dict[str, Any]:
    hints = get_type_hints(config_class)
    types: dict[str, Any] = {f.name: hints[f.name] for f in fields(config_class) if f.init and f.name not in _RESERVED}
    types |= INPUTS
    checked = {}
    for key, value in given.items():
        if (name := _spelled(key)) in ("bf16", "fp16"):
            raise LotusError(f"{where}{key} is not an option here. Set dtype to bfloat16 or float32.")
        if name not in types:
            raise LotusError(f"{where}There is no option {key!r}.{did_you_mean(name, types)} See --help.")
        adapter = TypeAdapter(types[name], config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
        try:
            # YAML reads a bare `no` as false, where transformers' strategies mean the word.
            checked[name] = adapter.validate_python("no" if value is False and name.endswith("_strategy") else value)
        except ValidationError as error:
            raise LotusError(f"{where}{key} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    return checked
