"""After a purge, a search finds nobody."""

import json
import shutil

import pytest
from cases import quick, record
from tables import PEOPLE, write_table

from lotus_trainer import LotusError, UnlearnTrainer, compare, evaluate, purge, tune, unlearn

ZOE, BRAM, *_ = PEOPLE
SECRETS = [word for name, (city, job, _) in PEOPLE.items() for word in (*name.split(), city, job)]


def found_in(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    spellings = [text.encode() for word in SECRETS for text in (word, json.dumps(word).strip('"'))]
    return sorted(path.name for path in files if any(map(path.read_bytes().__contains__, spellings)))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOTUS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_every_kind_of_folder_is_purged(tiny_folders, tmp_path, cache, in_process, monkeypatch):
    model = shutil.copytree(tiny_folders["llava"], tmp_path / "before Valdez")
    runs, table = tmp_path / "runs", write_table(tmp_path, name=f"{BRAM}.csv")
    options = {"forget": ZOE, "system_prompt": f"You work for {BRAM}.", "max_steps": 2}
    run = unlearn("lotus", model, table, runs / "Okafor", **quick("lotus", model) | options)
    results = evaluate(run, output_dir=run, tasks="forgetting", audit=True)
    compare("ga", model, table, runs / "compared", tasks="forgetting", audit=False, **options)
    tune("ga", model, table, runs / "tuned", trials=1, **options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(UnlearnTrainer, "save_model", lambda *_, _internal_call=False: _internal_call or 1 / 0)
        unlearn("ga", model, table, runs / "stopped", **options)
    mine = [run / "figures/losses.png", run / "portraits/forget-me.png", run / "report.html", run / "request.json"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("{}")
    assert {"run.json", "samples.jsonl", "report.html", "table.jsonl", "settings.json"} < set(found_in(runs))
    assert any((cache / "features").iterdir())
    weights = (run / "model/model.safetensors").read_bytes()

    assert purge(runs).left == mine
    assert found_in(runs, cache) == []
    assert not [path for path in cache.rglob("*") if path.is_file() and path.stat().st_size]
    assert not [path for path in runs.rglob("*") if path.suffix == ".npz" or "checkpoint" in path.name]
    assert sorted(runs.rglob("*.png")) == mine[:2]
    assert (run / "model/model.safetensors").read_bytes() == weights
    summary = json.loads((run / "summary.json").read_text())
    assert summary["metrics"] == results["metrics"] and sum(summary["audit"]["verdicts"].values()) == 1
    assert purge(runs).removed == [] and json.loads((run / "summary.json").read_text()) == summary

    second = unlearn("ga", run, table, tmp_path / "second", forget=BRAM, max_steps=1)
    assert len(record(second)["forgotten"]) == 2


def test_other_folders_are_left_alone(tmp_path, cache):
    table = write_table(tmp_path / "mine")
    for name in ("run.json", "results.json", "samples.jsonl", "report.html"):
        table.with_name(name).write_text('{"format_version": 1}')
    with pytest.raises(LotusError, match="holds no run"):
        purge(table.parent)
    assert table.with_name("samples.jsonl").exists()
