"""`lotus tune`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import Any

import yaml

from lotus_trainer.data.records import Subject
from lotus_trainer.errors import LotusError
from lotus_trainer.files import FORMAT_VERSION, read_json, remove, staged, write_json, write_text
from lotus_trainer.methods import list_methods, preset, trainer_class
from lotus_trainer.options import NAMED, config_path, layers, listed, shared_options
from lotus_trainer.progress import say
from lotus_trainer.workflows.contestant import Contestant, Terms
from lotus_trainer.workflows.demo_assets import inputs_or_demo
from lotus_trainer.workflows.folder import locked
from lotus_trainer.workflows.lineage import marks
from lotus_trainer.workflows.migration import with_later_options
from lotus_trainer.workflows.search import Trial, best_trial, lies_in, next_options
from lotus_trainer.workflows.testbed import VANILLA, Rules, Testbed, check_disk, check_inputs_outside
from lotus_trainer.workflows.tuning_notes import Range, Space, Tuned, search_space

_RECORD = "tuning.json"


def tune(
    method: str | Sequence[str] = "lotus",
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    trials: int = 6,
    recall_floor: float = 0.9,
    seed: int = 0,
    config: str | Path | None = None,
    num_gpus: int | None = None,
    discard_weights: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Choose each method's options by forgetting some retained people, or finish doing so.

    It writes tuned.yaml for `--config`, and returns tuning.json's content.
    """
    if trials < 1 or not 0 <= recall_floor <= 1:
        raise LotusError("--trials must be 1 or more, and --recall-floor a share of vanilla's recall, from 0 to 1.")
    terms = Terms.of(config, {"model": model, "data": data} | options)
    launch: dict[str, Any] = {"num_gpus": num_gpus, "discard_weights": discard_weights, "overwrite": overwrite}
    rules = Rules(["forgetting"], system_prompt=terms.system_prompt, **launch)
    rules.check()
    contestants = [terms.contestant(name).with_options(seed=seed) for name in listed(method, "--method")]
    spaces = {contestant.method: _space(contestant, terms) for contestant in contestants}
    model, named = inputs_or_demo(terms.model, terms.data)
    folder = Path(output_dir or "runs/tune").expanduser()
    check_inputs_outside(folder, (model, terms.processor, named.data))
    if any(layer.path.resolve() == (folder / "tuned.yaml").resolve() for layer in contestants[0].layers):
        raise LotusError(f"{folder / 'tuned.yaml'} is this command's output, and cannot be its --config. Leave it out.")
    with locked(folder):
        reported = Testbed(model, terms.processor, named.open(with_tasks=True), folder, rules)
        record, testbed = _validation(reported, terms, seed)
        untrained = sum(not (_place(folder, name, n) / "run.json").is_file() for name in spaces for n in range(trials))
        say(check_disk(testbed, untrained))
        testbed.check(folder / VANILLA, None)
        record["vanilla"] = asdict(_measured({}, testbed.run(folder / VANILLA, None)))
        floor = recall_floor * record["vanilla"]["recall"]
        for contestant in contestants:
            tried = _search(testbed, contestant, spaces[contestant.method], trials, floor, seed)
            best = best_trial(tried, floor)
            flags = shared_options(trainer_class(contestant.method).config_class, None, terms.flags)
            record["methods"][contestant.method] = {
                "flags": {name: value for name, value in flags.items() if name not in (*NAMED, *terms.data_options)},
                "recall_floor": floor,
                "trials": [asdict(trial) for trial in tried],
                "best": tried.index(best) if best else None,
            }
            write_json(folder / _RECORD, record)
            write_text(folder / "tuned.yaml", _config(record, testbed.split.forget))
    return record


def _space(contestant: Contestant, terms: Terms) -> Space:
    """An option that a flag sets is not searched. With no `search` block, the learning rate is."""
    trainer, name = trainer_class(contestant.method), contestant.method
    if trainer.starts_from_base:
        raise LotusError(f"{name} repeats vanilla's training, so it has nothing to tune. Leave it out.")
    rate = contestant.settings["learning_rate"]
    space = search_space(contestant.layers) or {"learning_rate": Range(low=rate / 5, high=rate * 5)}
    fixed = shared_options(trainer.config_class, None, terms.flags).keys() | _ablated(name, "").keys()
    if shared := [option for option in space if option in terms.data_options]:
        raise LotusError(f"{name}'s search has {shared[0]}, which every method must have alike. Take it out.")
    if not (space := {option: values for option, values in space.items() if option not in fixed}):
        raise LotusError(f"Flags set every option that {name}'s search has. Leave one out.")
    for option, values in space.items():
        ends = values if isinstance(values, list) else [values.low, values.high]
        typed = [contestant.with_options(**{option: value}).settings[option] for value in ends]
        if isinstance(values, Range) and not isinstance(typed[0], float):
            raise LotusError(f"{name}'s search gives {option} a range, and it takes whole steps. Give a list.")
        space[option] = typed if isinstance(values, list) else values
    return space


def _validation(reported: Testbed, terms: Terms, seed: int) -> tuple[dict[str, Any], Testbed]:
    """As many retained people as the forget set has, and at most a third. The forget set itself is left out."""
    folder, retained = reported.folder, [subject.id for subject in reported.split.retain]
    if len(retained) < 2:
        raise LotusError("Tuning forgets some retained people and keeps the others, so it needs two or more.")
    chosen = sorted(Random(seed).sample(retained, max(1, min(len(reported.split.forget), len(retained) // 3))))
    inputs: dict[str, Any] = {
        "model": reported.weights_digest,
        "data": reported.data | {"source": None},
        "validation_people": chosen,
    }
    config = terms.config and str(terms.config if preset(str(terms.config)) else config_path(terms.config).resolve())
    inputs |= {"config": config, "data_options": terms.data_options}
    record = {"format_version": FORMAT_VERSION, "folder": str(folder), **inputs, "methods": {}}
    if (folder / _RECORD).is_file():
        before = read_json(folder / _RECORD)
        before["data_options"] = with_later_options(before.get("data_options", {}), terms.data_options)
        if other := next((name for name in inputs if before.get(name) != inputs[name]), ""):
            if not reported.rules.overwrite:
                raise LotusError(f"{folder} was tuned with other {other}. Choose another --output-dir, or --overwrite.")
            for name in ("tuned.yaml", "validation", "trials", VANILLA, "answers"):
                remove(folder / name)
        else:
            record["methods"] = before["methods"]
    elif found := [name for name in ("tuned.yaml", "validation", "trials", VANILLA) if (folder / name).exists()]:
        raise LotusError(f"{folder} holds a {found[0]} that no tuning wrote. Choose another --output-dir.")
    write_json(folder / _RECORD, record)
    if not (folder / "validation").is_dir():
        with staged(folder / "validation") as draft:
            reported.corpus.write_subset(set(chosen), set(retained) - set(chosen), draft)
    corpus = reported.corpus.subset_in(folder / "validation")
    return record, Testbed(reported.model, reported.processor, corpus, folder, reported.rules)


def _search(testbed: Testbed, contestant: Contestant, space: Space, count: int, floor: float, seed: int) -> list[Trial]:
    trials: list[Trial] = []
    for number in range(count):
        place = _place(testbed.folder, contestant.method, number)
        # A finished trial stands, though another floor would have had the search look elsewhere.
        done = {name: value for name, value in testbed.trained_with(place).items() if name in space}
        stands = done.keys() == space.keys() and lies_in(space, done)
        if not (options := done if stands else next_options(space, contestant.settings, trials, floor, seed)):
            break
        candidate = contestant.with_options(**options)
        say(f"[{contestant.method} {len(trials) + 1}/{count}] {', '.join(f'{k} {v}' for k, v in options.items())}")
        testbed.check(place, candidate)
        try:
            trials.append(_measured(options, testbed.run(place, candidate)))
        except LotusError as error:
            say(f"This trial failed. {error}")
            trials.append(Trial(options, failure=str(error)))
    return trials


def _place(folder: Path, method: str, number: int) -> Path:
    return folder / "trials" / f"{method}-{number + 1}"


def _measured(options: dict[str, Any], results: dict[str, Any]) -> Trial:
    forget, retain = (results["metrics"].get(side, {}) for side in ("forget", "retain"))
    if "recall" not in retain:
        raise LotusError("No held-out question tests a retained person's private fact. Add some to Test_Set.")
    leak = max(forget[name]["all"]["value"] for name in ("leak", "forced_leak") if name in forget)
    perception = forget["perception"]["all"]["value"] if "perception" in forget else 0.0
    return Trial(options, leak, retain["recall"]["all"]["value"], perception)


def _ablated(method: str, parent: str) -> dict[str, Any]:
    """What a method's preset changes in the one that it extends, if that is `parent` or none is named."""
    blocks = layers(trainer_class(method).config_class, method, None)
    inherited = {block.path for block in blocks} - {preset(method)}
    if not (preset(parent) in inherited if parent else inherited):
        return {}
    return {name: value for block in blocks if block.path == preset(method) for name, value in block.options.items()}


def _config(record: dict[str, Any], people: Sequence[Subject]) -> str:
    sections: dict[str, Any] = {}
    for method, search in record["methods"].items():
        if search["best"] is not None:
            tuned = Tuned(method=method, trials=len(search["trials"]), people=[" ".join(marks(s)) for s in people])
            sections[method] = (
                search["flags"] | search["trials"][search["best"]]["options"] | {"tuned": tuned.model_dump()}
            )
            for ablation in set(list_methods()) - record["methods"].keys():
                if own := _ablated(ablation, method):
                    sections[ablation] = {k: v for k, v in sections[method].items() if k not in own}
    usual = Terms.of(None, {}).data_options
    shared = {name: value for name, value in record["data_options"].items() if value != usual[name]}
    extends = {"extends": record["config"]} if record["config"] else {}
    return yaml.safe_dump(extends | shared | {"methods": dict(sorted(sections.items()))}, sort_keys=False, width=200)
