"""A method with its options, checked, and on the same terms as the others in a comparison."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lotus_trainer.data.finding import DataName
from lotus_trainer.errors import LotusError
from lotus_trainer.methods import list_methods, trainer_class
from lotus_trainer.options import INPUTS, NAMED, Layer, checked, layers, resolve, shared_options
from lotus_trainer.progress import say
from lotus_trainer.training.config import DATA_OPTIONS, UnlearnConfig
from lotus_trainer.training.inherited import SUPPORTED
from lotus_trainer.workflows.plan import make_arguments
from lotus_trainer.workflows.train import INCIDENTAL

# How a run is spread over the hardware changes no weight.
_HARDWARE = ("offload", "deepspeed", "use_cpu", "activation_checkpointing", "gradient_checkpointing")


@dataclass(frozen=True)
class Terms:
    """What a config and flags say to every method."""

    config: str | Path | None
    flags: dict[str, Any]
    # Where they are named.
    model: str | Path | None
    processor: str | Path | None
    data: DataName
    system_prompt: str | None
    # Augmentation and auxiliary rows.
    data_options: dict[str, Any]

    @classmethod
    def of(cls, config: str | Path | None, given: Mapping[str, Any]) -> Terms:
        if config in list_methods():
            raise LotusError(f"{config} is a method, and --config holds options for all. Name it among the methods.")
        flags = {key: value for key, value in given.items() if value is not None or key not in NAMED}
        shared = shared_options(UnlearnConfig, config, flags)
        defaults = {field.name: field.default for field in fields(UnlearnConfig)}
        data_options = {name: shared.get(name, defaults[name]) for name in DATA_OPTIONS}
        model, processor, *data = map(shared.get, INPUTS)
        return cls(config, flags, model, processor, DataName(*data), shared.get("system_prompt"), data_options)

    def contestant(self, method: str) -> Contestant:
        trainer = trainer_class(method)
        try:
            options = resolve(trainer.config_class, method, self.config, self.flags)
        except LotusError as error:
            raise LotusError(f"For {method}: {error} One method's options go under `methods` in --config.") from None
        options = {name: value for name, value in options.items() if name not in INPUTS}
        blocks = layers(trainer.config_class, method, self.config)
        if trainer.starts_from_base:
            # It repeats vanilla's training, whatever unlearning is given.
            given = shared_options(trainer.config_class, self.config, self.flags)
            for_all = frozenset(name for name in given.keys() & options.keys() if given[name] == options[name])
            kept = {name: value for name, value in options.items() if not (name in for_all and name in DATA_OPTIONS)}
            return Contestant(method, kept, blocks, yielding=for_all)
        shared = {k: v for k, v in self.data_options.items() if k in {f.name for f in fields(trainer.config_class)}}
        if replaced := [f"{name} {value}" for name, value in shared.items() if options.get(name, value) != value]:
            say(f"{method} gets {', '.join(replaced)} in place of its own, as every method here does.")
        options |= shared
        return Contestant(method, options, blocks)


@dataclass(frozen=True)
class Contestant:
    method: str
    options: dict[str, Any]
    layers: list[Layer]
    # These options give way to those that made vanilla.
    yielding: frozenset[str] = frozenset()

    def with_options(self, **options: Any) -> Contestant:
        config_class = trainer_class(self.method).config_class
        return replace(self, options=self.options | checked(config_class, options, f"For {self.method}: "))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every option that decides the weights, defaults included. A value that cannot run raises here."""
        config_class = trainer_class(self.method).config_class
        try:
            values = make_arguments(config_class, Path(), torch.float32, self.options, dry=True).to_dict()
        except LotusError as error:
            raise LotusError(f"For {self.method}: {error}") from None
        acting = SUPPORTED | {field.name for field in fields(config_class) if field.metadata.get("ours")}
        return {k: v for k, v in values.items() if k in acting and not k.startswith((*INCIDENTAL, *_HARDWARE))}

    def options_on(self, ranks: int | None, inherited: Mapping[str, Any]) -> dict[str, Any]:
        """The options give the batch of one device, and the ranks share it. `inherited` is vanilla's recipe."""
        options = {k: v for k, v in self.options.items() if not (k in self.yielding and k in inherited)}
        if not ranks:
            return options
        values = self.settings | (dict(inherited) if trainer_class(self.method).starts_from_base else {}) | options
        batch, accumulated = values["per_device_train_batch_size"], values["gradient_accumulation_steps"]
        if batch * accumulated % ranks:
            raise LotusError(
                f"{self.method}'s batch of {batch * accumulated} cannot be shared equally by {ranks} GPUs. "
                f"Give --per-device-train-batch-size a multiple of {ranks}: here it is that of all GPUs together."
            )
        from_steps = math.gcd(accumulated, ranks)
        return options | {
            "per_device_train_batch_size": batch * from_steps // ranks,
            "gradient_accumulation_steps": accumulated // from_steps,
        }
