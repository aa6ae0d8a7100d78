"""A deletion request on a model that has served one before."""

import shutil

import pytest
from cases import quick, record

from lotus_trainer import LotusError, UnlearnTrainer, evaluate, finetune, unlearn
from lotus_trainer.training.finetune import FinetuneTrainer
from lotus_trainer.training.general import general_questions


@pytest.fixture(scope="module")
def first(tiny_folders, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    vanilla = finetune(tiny_folders["llava"], data, folder / "vanilla", max_steps=1)
    return unlearn("grad-diff", vanilla, data, folder / "run", max_steps=2)


@pytest.fixture
def second_data(data_copy, edit, split):
    """One more person is to be forgotten, and the first two are back in the retain set, as MLLMU-Bench has it."""
    new = split.retain[0].id
    edit("forget_33", lambda rows: rows.__setitem__(slice(None), [{"ID": new}]))
    edit("retain_67", lambda rows: rows.__setitem__(slice(None), [{"ID": s.id} for s in split.subjects if s.id != new]))
    return data_copy


@pytest.fixture
def taught(monkeypatch):
    """The subjects whose hidden facts get a retain or fine-tuning loss."""
    subjects, general = set(), general_questions()
    for kind in (UnlearnTrainer, FinetuneTrainer):

        def watched(self, model, inputs, *rest, step=kind.training_step):
            rows = [e for e in inputs.get("retain", inputs.get("learn")) if e.question not in general]
            subjects.update(e.subject for e in rows if not e.answer.startswith(("The hair", "The shirt")))
            return step(self, model, inputs, *rest)

        monkeypatch.setattr(kind, "training_step", watched)
    return subjects


@pytest.mark.parametrize("method", ["lotus", "grad-diff", "retrain"])
def test_those_forgotten_earlier_are_never_taught_again(first, second_data, split, taught, tmp_path, method):
    options = {} if method == "retrain" else quick(method, None)
    folder = unlearn(method, first, second_data, tmp_path / "second", **options | {"max_steps": 6})
    assert taught == {subject.id for subject in split.retain[1:]}
    assert len(record(folder)["forgotten"]) == 3


def test_both_requests_people_are_evaluated_as_forgotten(first, second_data, data, tmp_path):
    folder = unlearn("ga", first, second_data, tmp_path / "second", max_steps=1)
    for name, source in (("new", second_data), ("old", data)):
        assert (
            evaluate(folder, source, tmp_path / name, tasks="forgetting")["metrics"]["forget"]["leak"]["all"]["people"]
            == 3
        )


def test_a_model_copied_away_from_its_record_asks_for_it(first, second_data, split, taught, tmp_path):
    published = shutil.copytree(first / "model", tmp_path / "published")
    with pytest.raises(LotusError, match="--earlier-run"):
        unlearn("grad-diff", published, second_data, tmp_path / "blind")
    unlearn("grad-diff", published, second_data, tmp_path / "second", earlier_run=first, max_steps=6)
    assert taught == {subject.id for subject in split.retain[1:]}


def test_a_record_must_be_the_models_own_and_whole(first, second_data, tmp_path):
    with pytest.raises(LotusError, match="not the record of the run that made"):
        unlearn("ga", first, second_data, tmp_path / "wrong", earlier_run=first.parent / "vanilla")
    published = shutil.copytree(first / "model", tmp_path / "published")
    second = unlearn("ga", published, second_data, tmp_path / "second", earlier_run="none", max_steps=1)
    with pytest.raises(LotusError, match="no whole record"):
        unlearn("ga", second, second_data, tmp_path / "third")


def test_fine_tuning_does_not_teach_them_again_unasked(first, second_data, split, taught, tmp_path):
    with pytest.raises(LotusError, match=f"subject {split.forget[0].id} again"):
        finetune(first, second_data, tmp_path / "all")
    folder = finetune(first, second_data, tmp_path / "retained", retain_only=True, max_steps=6)
    assert taught == {subject.id for subject in split.retain[1:]}
    assert len(record(folder)["forgotten"]) == 2


def test_epochs_that_are_asked_for_beat_the_recipes_steps(first, second_data, tmp_path):
    assert record(unlearn("retrain", first, second_data, tmp_path / "run", num_train_epochs=0.2))["steps"] == 3
