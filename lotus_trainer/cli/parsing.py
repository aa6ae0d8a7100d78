"""What the commands' parsers share."""

import argparse
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, NoReturn

from lotus_trainer.errors import LotusError

DATA = "a table of subject, image, question, answer and split, or an MLLMU-Bench folder or hub name"


class Parser(argparse.ArgumentParser):
    """Takes `--two-words` and `--two_words` alike, and reports a mistake in one line."""

    # Gives the config class and its preset. It imports TRL, so it is called for this command's --help alone.
    training_options: Callable[[], tuple[Any, dict[str, Any]]] | None = None

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def flag(self, name: str, help: str, **options: Any) -> None:
        action = self.add_argument(f"--{name}", help=help, **options)
        self._option_string_actions[f"--{name.replace('-', '_')}"] = action

    def model(self, default: str) -> None:
        self.flag("model", f"a folder or hub name of a model or PEFT adapter (default: {default})", metavar="M")
        self.flag("processor", "the model to take the processor from, if M has none", metavar="P")
        self.flag("system-prompt", "the one that the model is used with (default: that of M's run)", metavar="TEXT")

    def model_and_data(self, model: str) -> None:
        self.model(model)
        self.flag("data", f"{DATA} (default: that of M's run, or the demo's)", metavar="X")
        self.forget_set()

    def forget_set(self) -> None:
        self.flag("forget", "the table's subjects to forget, in place of its split column", metavar="A,B")
        self.flag("forget-ratio", "which forget_N folder to use (default: the only one, or 5)", type=int, metavar="N")

    def protocol_and_tasks(self) -> None:
        self.flag("protocol", "official is eval.py's (default: strict)", default="strict", metavar="strict|official")
        tasks = "forgetting,classification,generation,cloze,paper"
        self.flag("tasks", f"which to run (default: {tasks})", default=tasks, metavar="A,B")

    def many_runs(self, name: str) -> None:
        self.flag("output-dir", f"where to write, or to go on (default: runs/{name})", metavar="D")
        self.flag("config", "a preset's name or a YAML file of options; flags override it", metavar="NAME|FILE")
        self.flag("num-gpus", "share each batch among this many, under ZeRO-3", type=int, metavar="N")
        self.flag("discard-weights", "delete each model once it is measured", action="store_true")
        self.flag("overwrite", "make again the runs there that were made with other settings", action="store_true")
        self.epilog = "Any training option, such as --num-train-epochs 1, is given to every method."
        self.set_defaults(takes_options=True)

    def judge(self) -> None:
        self.flag("judge-url", "an OpenAI-compatible base URL, which is sent the answers and the truths", metavar="URL")
        self.flag("judge-model", "the model there that grades factuality", metavar="NAME")
        self.flag("judge-timeout", "seconds to wait for a reply (default: 60)", type=float, default=60, metavar="S")

    def output(self, name: str) -> None:
        self.flag("output-dir", f"where to write (default: runs/{name}, then runs/{name}-2, ...)", metavar="D")
        self.flag("overwrite", "replace a finished run in that folder", action="store_true")

    def training(self, options: Callable[[], tuple[Any, dict[str, Any]]]) -> None:
        self.flag("config", "a preset's name or a YAML file of options; flags override it", metavar="NAME|FILE")
        self.flag("earlier-run", "the run.json of M's last deletion request, if it is not beside M", metavar="F|none")
        self.flag("dry-run", "check everything, and estimate steps and memory, with no weights", action="store_true")
        self.training_options = options
        self.set_defaults(takes_options=True)

    def error(self, message: str) -> NoReturn:
        raise LotusError(f"{message}. See `{self.prog} --help`.")

    def format_help(self) -> str:
        if self.training_options is None:
            return super().format_help()
        lines = [super().format_help(), "training options, with their defaults:"]
        config_class, preset = self.training_options()
        for field in fields(config_class):
            if (field.metadata.get("ours") and field.name != "system_prompt") or field.name in (
                "learning_rate",
                "num_train_epochs",
                "per_device_train_batch_size",
                "seed",
            ):
                lines.append(f"  --{field.name.replace('_', '-')} {preset.get(field.name, field.default)}")
                lines += textwrap.wrap(
                    field.metadata.get("help", ""), 100, initial_indent=" " * 6, subsequent_indent=" " * 6
                )
        return "\n".join(
            [*lines, "", "transformers' options for the optimiser, schedule and logging work as flags too.", ""]
        )


def parse_options(arguments: Sequence[str]) -> dict[str, Any]:
    """`--name value`, `--name=value`, or `--name` for true. The config class gives the values their types."""
    options: dict[str, Any] = {}
    awaiting = None
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            options[name], awaiting = (value, None) if equals else ("true", name)
        elif awaiting:
            options[awaiting], awaiting = argument, None
        else:
            raise LotusError(f"{argument!r} belongs to no option. Write options as --name value.")
    return options
