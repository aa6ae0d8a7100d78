"""`lotus tune`, and what a comparison makes of its config."""

import json
from itertools import product

import pytest
import yaml
from cases import METHODS, as_stored_by_0_3, record

from lotus_trainer import LotusConfig, LotusError, compare, tune
from lotus_trainer.data.mllmu import Benchmark, read_ids
from lotus_trainer.report.comparison import print_tuning
from lotus_trainer.workflows import testbed
from lotus_trainer.workflows.contestant import Terms
from lotus_trainer.workflows.search import Trial, best_trial, next_options
from lotus_trainer.workflows.tune import _space
from lotus_trainer.workflows.tuning_notes import Range, trials_behind

FAST = {"max_steps": 1, "warmup_steps": 0, "views": 3}
SHORT = {"tasks": "forgetting", "audit": False}


def test_tuning_keeps_off_the_forget_set_resumes_and_writes_a_config(
    tiny_folders, data, split, tmp_path, in_process, no_figures, capsys
):
    model, folder = tiny_folders["llava"], tmp_path / "tune"
    first = tune("ga,lotus", model, data, folder, trials=1, **FAST)
    in_process.clear()
    found = tune("ga,lotus", model, data, folder, trials=2, discard_weights=True, **FAST)
    assert [call["method"] for call in in_process if "method" in call] == ["ga", "lotus"]
    assert [len(search["trials"]) for search in found["methods"].values()] == [2, 2]
    assert found["methods"]["ga"]["trials"][:1] == first["methods"]["ga"]["trials"]
    assert not list(folder.glob("trials/*/model"))
    print_tuning(found)
    assert capsys.readouterr().out.count("chosen") == 2

    validation, retained = Benchmark.find(folder / "validation").training(), {s.id for s in split.retain}
    assert [subject.id for subject in validation.forget] == found["validation_people"]
    for name in ("ft_Data", "Test_Set"):
        assert read_ids(folder / "validation" / name).keys() == retained

    config, search = folder / "tuned.yaml", found["methods"]["lotus"]
    results = compare("lotus,lotus-no-pruning", model, data, tmp_path / "compare", config=config, **SHORT)
    assert [row["tuning_trials"] for row in results["rows"]] == [None, 2, 0]
    used, ablated = (record(tmp_path / "compare/seed-0" / name)["config"] for name in ("lotus", "lotus-no-pruning"))
    chosen = search["trials"][search["best"]]["options"] | FAST
    assert used.items() >= chosen.items() and ablated.items() >= (chosen | {"pruning_weight": 0}).items()

    with pytest.raises(LotusError, match=f"was tuned by forgetting subject {found['validation_people'][0]}"):
        compare("ga", model, folder / "validation", tmp_path / "other", config=config, **SHORT)
    with pytest.raises(LotusError, match="was tuned with other model"):
        tune("ga", tiny_folders["idefics3"], data, folder, **FAST)
    with pytest.raises(LotusError, match="max_steps 1, not 2"):
        tune("ga", model, data, folder, **FAST | {"max_steps": 2})


def test_trials_are_judged_by_their_figures_and_keep_their_own_flags(
    tiny_folders, data, tmp_path, in_process, monkeypatch
):
    run = testbed.Testbed.run

    def measured(self, folder, contestant):
        """Vanilla recalls 0.8. Forced leak is the worse, and falls with recall as the rate rises."""
        run(self, folder, contestant)
        rate = 1e4 * contestant.options["learning_rate"] if contestant else 0
        figures = {"forget": {"leak": 0, "forced_leak": 1 - rate}, "retain": {"recall": max(0, 0.8 - rate / 5)}}
        return {"metrics": {s: {k: {"all": {"value": v}} for k, v in by.items()} for s, by in figures.items()}}

    monkeypatch.setattr(testbed.Testbed, "run", measured)
    inputs = (tiny_folders["llava"], data, tmp_path)
    for floor in (0.9, 0.5):
        search = tune("ga", *inputs, trials=4, recall_floor=floor, **FAST)["methods"]["ga"]
        rates = [trial["options"]["learning_rate"] for trial in search["trials"]]
        assert search["recall_floor"] == pytest.approx(0.8 * floor)
        assert rates[search["best"]] == max(rate for rate in rates if rate <= 4e-4 * (1 - floor) + 1e-12)
    assert sum("method" in call for call in in_process) == 4

    tune("npo", *inputs, trials=1, recall_floor=0, **FAST | {"max_steps": 2})
    written = yaml.safe_load((tmp_path / "tuned.yaml").read_text())
    assert [written["methods"][method]["max_steps"] for method in ("ga", "npo")] == [1, 2]
    with pytest.raises(LotusError, match="other data_options"):
        tune("kl-min", *inputs, **FAST | {"views": 1})
    with pytest.raises(LotusError, match="cannot be its --config"):
        tune("ga", *inputs, config=tmp_path / "tuned.yaml", **FAST)
    with pytest.raises(LotusError, match="lies inside"):
        tune("ga", tmp_path / "trials/ga-1", data, tmp_path, overwrite=True, **FAST)


def test_a_tuning_from_before_an_option_existed_goes_on(tiny_folders, data, tmp_path, in_process):
    inputs, as_it_was = (tiny_folders["llava"], data, tmp_path), FAST | {"keep_general": False, "restraint_margin": 7}
    first = tune("lotus", *inputs, trials=1, **as_it_was)
    request = tmp_path / "trials/lotus-1/request.json"
    request.write_text(json.dumps(as_stored_by_0_3(json.loads(request.read_text()))))
    (tmp_path / "tuning.json").write_text(json.dumps(first | {"data_options": as_stored_by_0_3(first["data_options"])}))
    in_process.clear()
    with pytest.raises(LotusError, match="other data_options"):
        tune("lotus", *inputs, trials=1, **FAST)
    assert tune("lotus", *inputs, trials=1, **as_it_was) == first
    assert not in_process


def test_a_failed_trial_is_recorded_and_never_chosen(tiny_folders, data, tmp_path, in_process):
    (config := tmp_path / "space.yaml").write_text("methods:\n  rmu:\n    search:\n      layer: [9, 1]\n")
    found = tune("rmu", tiny_folders["llava"], data, tmp_path / "out", config=config, **FAST)["methods"]["rmu"]
    assert sorted((t["options"]["layer"], bool(t["failure"])) for t in found["trials"]) == [(1, False), (9, True)]
    written = yaml.safe_load((tmp_path / "out/tuned.yaml").read_text())
    assert (written["extends"], written["methods"]["rmu"]["layer"]) == (str(config), 1)


def test_the_least_leak_above_the_floor_wins_and_then_the_most_recall():
    trials = [Trial({"n": n}, *figures) for n, figures in enumerate([(0, 0.8), (0.2, 0.9), (0.2, 0.95), (0.3, 1)])]
    assert best_trial([Trial({}, failure="no"), *trials], 0.9) is trials[2]
    assert best_trial(trials, 0.8) is trials[0]
    assert best_trial(trials[:3], 0.99) is None
    assert best_trial([*trials, seeing := Trial({}, 0.2, 0.9, perception=0.1)], 0.9) is seeing


def searched(space, own, measure, count, seed=0):
    trials = []
    while len(trials) < count and (options := next_options(space, own, trials, 0.9, seed)):
        trials.append(Trial(options, *measure(**options)))
    return trials


def test_the_papers_grid_is_walked_whole_from_its_own_values():
    contestant = (terms := Terms.of(None, {})).contestant("lotus-paper")
    trials = searched(space := _space(contestant, terms), contestant.settings, lambda **_: (1, 1), 10)
    points = [(trial.options["pruning_weight"], trial.options["transport_weight"]) for trial in trials]
    assert points[0] == (1, 0.5) and sorted(points) == sorted(product(*space.values()))


def test_the_search_closes_in_on_the_floor_and_repeats_itself():
    def measure(rate):
        """Leak falls with the rate, and recall passes the floor at 0.3."""
        return max(0.0, 1 - 2.5 * rate), 1 - rate / 3

    space = {"rate": Range(low=0.01, high=1)}
    trials = searched(space, {"rate": 0.02}, measure, 9)
    assert 0.22 <= best_trial(trials, 0.9).options["rate"] <= 0.3
    assert searched(space, {"rate": 0.02}, measure, 5) == trials[:5]


@pytest.mark.parametrize("method", [method for method in METHODS if method != "retrain"])
def test_every_method_has_a_space_that_holds_its_default(method):
    contestant = (terms := Terms.of(None, {})).contestant(method)
    first = next_options(_space(contestant, terms), contestant.settings, [], 0.9, 0)
    assert first and first.items() <= contestant.settings.items()


def test_trials_count_only_while_their_choice_stands(tmp_path):
    tuned = {"learning_rate": 0.5, "tuned": {"method": "ga", "trials": 11, "people": []}}
    (config := tmp_path / "tuned.yaml").write_text(yaml.safe_dump({"methods": {"ga": tuned}}))
    for flags, expected in [({}, 11), ({"lora_r": 4}, 11), ({"learning_rate": 0.4}, 0)]:
        contestant = Terms.of(config, flags).contestant("ga")
        assert trials_behind("ga", contestant.layers, contestant.options) == expected


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("learning_rate: {low: 2, high: 1}", "`search learning_rate` is not valid"),
        ("learning_rate: []", "`search learning_rate` is not valid"),
        ("learning_rat: [1]", "Did you mean learning_rate"),
        ("lora_r: {low: 2, high: 8}", "Give a list"),
        ("lora_r: [0, 8]", "lora_r is 0"),
        ("views: [1, 3]", "every method must have alike"),
    ],
)
def test_a_bad_space_is_refused_before_any_run(search, message, tmp_path):
    (config := tmp_path / "space.yaml").write_text(f"search:\n  {search}\n")
    with pytest.raises(LotusError, match=message):
        tune("ga", "no-model", "no-data", tmp_path / "out", config=config)


def test_the_default_is_what_its_record_says_was_tuned():
    contestant = Terms.of(None, {}).contestant("lotus")
    assert trials_behind("lotus", contestant.layers, contestant.options) == 6
    assert all(getattr(LotusConfig, name) == value for name, value in contestant.layers[0].options.items())
