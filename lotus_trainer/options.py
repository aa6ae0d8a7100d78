"""Options from presets, a YAML file and flags, checked against a config class."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from lotus_trainer.errors import LotusError, did_you_mean, first_line
from lotus_trainer.methods import preset

# The command itself sets these.
_RESERVED = {"output_dir", "bf16", "fp16", "dataset_kwargs", "remove_unused_columns"}


def resolve(config_class: Any, method: str, config: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The method's preset, then `config` (a preset's name or a file), then `overrides`; later ones win."""
    paths = [preset(method), preset(str(config)) or Path(config) if config else None]
    options: dict[str, Any] = {}
    for path in filter(None, paths):
        options |= _checked(config_class, _read_yaml(path), f"{path}: ")
    return options | _checked(config_class, overrides, "")


class _UniqueKeys(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := _spelled(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> Mapping[str, Any]:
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
    types: dict[str, Any] = {f.name: f.type for f in fields(config_class) if f.init and f.name not in _RESERVED}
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
