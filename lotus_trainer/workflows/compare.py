"""`lotus compare`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lotus_trainer.errors import LotusError
from lotus_trainer.files import read_json, write_json
from lotus_trainer.methods import PAPERS_METHODS
from lotus_trainer.options import listed, spelled
from lotus_trainer.progress import say
from lotus_trainer.report.paper import quoted_rows
from lotus_trainer.report.publish import write_report, write_tables
from lotus_trainer.workflows.contestant import Contestant, Terms
from lotus_trainer.workflows.demo_assets import demo_data, demo_vanilla, inputs_or_demo
from lotus_trainer.workflows.evaluate import checked_tasks
from lotus_trainer.workflows.examination import TASKS
from lotus_trainer.workflows.exhibits import save_portraits
from lotus_trainer.workflows.folder import locked
from lotus_trainer.workflows.standings import KIND, Entry, standings
from lotus_trainer.workflows.testbed import VANILLA, Rules, Testbed, check_disk, check_inputs_outside
from lotus_trainer.workflows.tuning_notes import check_not_tuned_on, trials_behind


def compare(
    methods: str | Sequence[str] = PAPERS_METHODS,
    model: str | Path | None = None,
    data: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    seeds: str | Sequence[int] = "0",
    config: str | Path | None = None,
    protocol: str = "strict",
    tasks: str | Sequence[str] = TASKS,
    audit: bool = True,
    quote_paper: str | None = None,
    judge_url: str | None = None,
    judge_model: str | None = None,
    judge_timeout: float = 60,
    num_gpus: int | None = None,
    discard_weights: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train and measure each method on each seed, or finish doing so. Returns results.json's content.

    With no model and data, each seed also makes its own demo people and vanilla model.
    """
    tasks = checked_tasks(["forgetting", *listed(tasks, "--tasks")], protocol, None)
    launch: dict[str, Any] = {"num_gpus": num_gpus, "discard_weights": discard_weights, "overwrite": overwrite}
    numbers, terms = _seeds(seeds, options), Terms.of(config, {"model": model, "data": data} | options)
    launch["system_prompt"] = terms.system_prompt
    rules = Rules(tasks, protocol, audit, judge_url, judge_model, judge_timeout, with_states=True, **launch)
    rules.check()
    quoted = quoted_rows(quote_paper, protocol) if quote_paper else []
    contestants = [terms.contestant(name) for name in listed(methods, "--methods") if name != VANILLA]
    # Taken now, so that an option that cannot run is found before the demo's models are made.
    trials = {one.method: trials_behind(one.method, one.layers, one.options) for one in contestants if one.settings}
    folder = _own_folder(output_dir)
    check_inputs_outside(folder, (terms.model, terms.processor, terms.data.data))
    with locked(folder):
        testbeds = _testbeds(terms, numbers, folder, rules)
        runs = [
            (seed, one.with_options(seed=seed), folder / f"seed-{seed}" / one.method)
            for seed in numbers
            for one in contestants
        ]
        _check(testbeds, runs)
        for testbed in dict.fromkeys(testbeds.values()):
            say(f"Measuring vanilla in {testbed.folder / VANILLA}")
            testbed.run(testbed.folder / VANILLA, None)
        failures = _run_all(testbeds, runs)
        entries = [Entry(VANILLA, [testbed.folder / VANILLA for testbed in testbeds.values()])]
        for method, count in trials.items():
            folders = [place for _, one, place in runs if one.method == method]
            entries.append(Entry(method, folders, count, failures.get(method, "")))
        results = standings(folder, entries, numbers, data_options=terms.data_options, quoted=quoted)
        write_json(folder / "results.json", results)
        save_portraits(testbeds[numbers[0]].corpus, folder / "portraits", forgotten=3, retained=2)
        write_tables(results, folder)
        write_report(results, folder)
    return results


def _seeds(seeds: str | Sequence[int], options: dict[str, Any]) -> list[int]:
    if "seed" in map(spelled, options):
        raise LotusError("A comparison takes --seeds, and not --seed.")
    given = listed(seeds, "--seeds")
    if not all(seed.isdecimal() and int(seed) < 2**32 for seed in given):
        raise LotusError(f"--seeds is {','.join(given)}. Give whole numbers from 0, as in --seeds 0,1,2.")
    return list(dict.fromkeys(map(int, given)))


def _own_folder(output_dir: str | Path | None) -> Path:
    folder = Path(output_dir or "runs/compare").expanduser()
    if (folder / "results.json").is_file():
        ours = read_json(folder / "results.json").get("kind") == KIND
    else:
        # results.json is written before any of these.
        products = ("run.json", "table.*", "answers.*", "report.html", "figures", "portraits")
        ours = not any(found for name in products for found in folder.glob(name))
    if not ours:
        raise LotusError(f"{folder} holds files that no comparison wrote. Choose another --output-dir.")
    return folder


def _testbeds(terms: Terms, seeds: list[int], folder: Path, rules: Rules) -> dict[int, Testbed]:
    if terms.model or terms.data.data:
        model, named = inputs_or_demo(terms.model, terms.data)
        return dict.fromkeys(seeds, Testbed(model, terms.processor, named.open(with_tasks=True), folder, rules))
    corpora = {seed: replace(terms.data, data=demo_data(seed)).open() for seed in seeds}
    return {s: Testbed(demo_vanilla(s), terms.processor, corpora[s], folder / f"seed-{s}", rules) for s in seeds}


def _check(testbeds: dict[int, Testbed], runs: list[tuple[int, Contestant, Path]]) -> None:
    for testbed in testbeds.values():
        testbed.check(testbed.folder / VANILLA, None)
    for seed, contestant, _ in runs:
        check_not_tuned_on(contestant.layers, testbeds[seed].split.forget)
    to_train = sum(testbeds[seed].check(place, contestant) for seed, contestant, place in runs)
    say(check_disk(next(iter(testbeds.values())), to_train))


def _run_all(testbeds: dict[int, Testbed], runs: list[tuple[int, Contestant, Path]]) -> dict[str, str]:
    """Returns why each method that failed did."""
    failures: dict[str, str] = {}
    for number, (seed, contestant, place) in enumerate(runs, start=1):
        say(f"[{number}/{len(runs)}] {contestant.method}, seed {seed}")
        try:
            testbeds[seed].run(place, contestant)
        except LotusError as error:
            failures.setdefault(contestant.method, f"Seed {seed}: {error}")
            say(f"{contestant.method} failed. {error}")
    return failures
