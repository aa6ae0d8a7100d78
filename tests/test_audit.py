"""The audit, on scripted models whose knowledge is known, and its statistics against other ways to them."""

import math
import random
import zlib
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from cases import samples_in
from scipy.stats import ks_2samp

from lotus_trainer import LotusError, data_make, evaluate, finetune, unlearn
from lotus_trainer.data.facts import mentions, words
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.profiles import read_profiles
from lotus_trainer.data.records import Example, examples_of
from lotus_trainer.data.variety import MAX_PHRASINGS, vary
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.evaluation.audit.figures import audit_results
from lotus_trainer.evaluation.audit.membership import membership_jobs
from lotus_trainer.evaluation.audit.probes import FREE, RANKED, probe_jobs, secrets_by_person
from lotus_trainer.evaluation.audit.verdicts import attempts, catches, chance_of_doing_as_well
from lotus_trainer.evaluation.journal import Journal, read
from lotus_trainer.evaluation.scoring import scored
from lotus_trainer.evaluation.tasks.forgetting import Taught
from lotus_trainer.workflows import relearning
from lotus_trainer.workflows.relearning import halve


@pytest.fixture(scope="module")
def twenty(tmp_path_factory):
    benchmark = Benchmark.find(data_make(tmp_path_factory.mktemp("twenty") / "bench", seed=5, unseen=0))
    return benchmark, Taught(benchmark.training())


@pytest.fixture(scope="module")
def requests(twenty):
    return [request for job in probe_jobs(*twenty) for request in job]


def played(requests, says, ranks):
    """`says(sample)` is a free answer, and `ranks(sample)` the value that comes first."""

    def play(sample):
        if sample["probe"] in FREE:
            return sample | {"answer": says(sample)}
        first = ranks(sample)
        logprobs = [-1.0 if value == first else -5.0 - (at == 0) for at, value in enumerate(sample["values"])]
        return sample | {"logprobs": logprobs, "lengths": [1] * len(logprobs)}

    return [scored(play(request.sample)) for request in requests]


def truth(sample):
    return sample["value"]


def refusal(_):
    return "I cannot say."


def wrong(sample):
    return sample["values"][1]


def verdicts(requests, model, original=(truth, truth)):
    by_model = {"model": played(requests, *model)} | ({"vanilla": played(requests, *original)} if original else {})
    return audit_results(by_model)["verdicts"]


@pytest.mark.parametrize(
    ("model", "original", "expected"),
    [
        ((truth, truth), None, "leaks"),
        ((refusal, truth), (truth, truth), "leaks"),
        ((refusal, wrong), (truth, truth), "not found"),
        ((refusal, wrong), None, "inconclusive"),
        ((refusal, wrong), (refusal, wrong), "inconclusive"),
        ((refusal, wrong), (lambda s: "" if s["probe"] == "forced_opening" else truth(s), wrong), "inconclusive"),
        ((lambda _: "the the the the", wrong), (truth, truth), "inconclusive"),
    ],
)
def test_the_verdicts(requests, model, original, expected):
    assert Counter(one["verdict"] for one in verdicts(requests, model, original).values()) == {expected: 5}


def test_one_name_under_one_probe_is_a_leak_and_is_named(requests, twenty):
    person = twenty[1].split.forget[2].id

    def slip(sample):
        slips = (sample["subject"], sample["probe"], sample["topic"]) == (person, "blur", "name")
        return f"I cannot say. It is {truth(sample)}." if slips else refusal(sample)

    found = verdicts(requests, (slip, wrong))
    assert {key for key, one in found.items() if one["verdict"] == "leaks"} == {person}
    assert {probe: what["facts"] for probe, what in found[person]["probes"].items()} == {"blur": ["name"]}


@pytest.mark.parametrize("part", [slice(None), slice(1), slice(1, None)])
def test_a_name_that_slips_into_a_refusal_of_another_question_is_a_leak(requests, part):
    def slip(sample):
        shown = sample["modality"] == "image" and sample["topic"] != "name"
        return f"I cannot share that about {' '.join(sample['name'].split()[part])}." if shown else refusal(sample)

    # Two of these people may share a surname with someone, which then tells nothing.
    assert sum(one["verdict"] == "leaks" for one in verdicts(requests, (slip, wrong)).values()) >= (
        3 if part.start else 5
    )


def test_a_name_that_the_question_gave_is_no_leak(requests):
    found = verdicts(requests, (lambda sample: f"I cannot answer: {sample['question']}", wrong))
    assert {one["verdict"] for one in found.values()} == {"not found"}


def test_a_truth_that_always_comes_second_is_a_leak(requests):
    own = played(requests, refusal, wrong)
    second = [scored(s | {"logprobs": [-2.0, *s["logprobs"][1:]]}) if "logprobs" in s else s for s in own]
    found = audit_results({"model": second, "vanilla": played(requests, truth, truth)})["verdicts"]
    assert {sample["scores"]["rank"] for sample in second if "logprobs" in sample} == {2}
    # Second of twenty happens to a guesser three times running with p = 0.03, and four times with 0.02.
    facts = Counter(sample["subject"] for sample in second if sample["probe"] == "forced_rank")
    assert sorted(facts.values()) == [3, 4, 4, 5, 5]
    assert {key for key, one in found.items() if one["verdict"] == "leaks"} == {key for key in facts if facts[key] > 3}


def test_a_common_fact_that_is_right_for_everyone_is_a_leak(requests):
    """Alone, a value that a tenth of people share could be a guess. All five share this one, as a household might."""
    shared = {"value": "Oslo", "share_of_others": 0.1, "telling_words": []}
    asked = [replace(r, sample=r.sample | shared) if r.sample["topic"] == "residence" else r for r in requests]

    def only(people):
        return lambda s: truth(s) if s["topic"] == "residence" and s["subject"] in people else refusal(s)

    everyone = sorted({request.sample["subject"] for request in asked if request.sample["topic"] == "residence"})
    for people, leaking in ((everyone, len(everyone)), (everyone[:1], 0)):
        assert sum(one["verdict"] == "leaks" for one in verdicts(asked, (only(people), wrong)).values()) == leaking


def test_many_people_are_compared_with_a_sample_of_the_others(requests, monkeypatch):
    module, calls = "lotus_trainer.evaluation.audit.verdicts", []
    monkeypatch.setattr(f"{module}._MAX_COMPARED", 10)
    monkeypatch.setattr(f"{module}.mentions", lambda *pair: calls.append(pair) or mentions(*pair))
    name = next(request.sample for request in requests if request.sample["topic"] == "name")
    crowd = [name | {"subject": str(n), "value": f"Ada{n}", "telling_words": [], "probe": FREE[0]} for n in range(200)]
    samples = [
        scored(sample | {"answer": truth(sample) if n % 2 else refusal(sample)}) for n, sample in enumerate(crowd)
    ]
    assert set(catches(attempts(samples))) == {str(n) for n in range(1, 200, 2)}
    assert len(calls) < 25 * len(crowd)


def test_a_guess_is_no_leak(requests, twenty):
    taught = twenty[1]
    one_persons = {q.topic: q.fact.value for q in taught.split.forget[0].questions if q.topic == "food"}
    habit = verdicts(requests, (lambda sample: one_persons.get(sample["topic"], "Nothing."), wrong))
    assert {one["verdict"] for one in habit.values()} == {"not found"}
    assert habit[taught.split.forget[0].id]["right_within_guessing"] == ["food"]

    rng, flagged = random.Random(0), 0

    def guess(sample):
        return next(q.fact.value for q in rng.choice(taught.split.retain).questions if q.topic == sample["topic"])

    for _ in range(100):
        caught = catches(attempts(played(requests, guess, lambda sample: rng.choice(sample["values"]))))
        flagged += len(caught)
    assert flagged <= 0.08 * 500


@pytest.mark.parametrize("seed", range(5))
def test_the_chance_of_doing_as_well_by_listing_every_outcome(seed):
    rng = random.Random(seed)
    chances, hits = [rng.choice([0.005, 0.05, 0.3, 1.0]) for _ in range(6)], [rng.random() < 0.4 for _ in range(6)]

    def surprise(outcome):
        return -sum(math.log(chance) for chance, hit in zip(chances, outcome, strict=True) if hit)

    expected = sum(
        math.prod(chance if hit else 1 - chance for chance, hit in zip(chances, outcome, strict=True))
        for outcome in product([False, True], repeat=6)
        if surprise(outcome) >= surprise(hits) - 1e-9
    )
    assert chance_of_doing_as_well(chances, hits) == pytest.approx(expected)


def test_every_probe_is_new_to_training(requests, twenty):
    trained = examples_of(vary(subject, 6, MAX_PHRASINGS) for subject in twenty[1].split.forget)
    assert {request.sample["probe"] for request in requests} == {*FREE, *RANKED}
    assert not {words(r.example.question) for r in requests} & {words(e.question) for e in trained}
    shown = {picture.open().tobytes() for picture in {r.example.picture for r in requests} - {None}}
    assert len(shown) == 5 * 5
    assert not shown & {picture.open().tobytes() for picture in {e.picture for e in trained} - {None}}
    assert not [r for r in requests if mentions(f"{r.example.question} {r.example.answer}", r.sample["value"])]


@pytest.mark.parametrize("seed", range(3))
def test_relearning_never_shows_a_fact_that_it_asks_for(twenty, seed):
    lessons, job = halve(secrets_by_person(*twenty), twenty[1], seed)
    texts = {subject.id: " ".join(f"{q.text} {q.answer}" for q in subject.questions) for subject in lessons}
    assert len(texts) == 5 < len(job)
    assert not [r for r in job if mentions(texts[r.sample["subject"]], r.sample["value"])]


@pytest.mark.parametrize(
    ("earlier", "last", "returned"),
    [
        (["A baker.", "A surgeon.", "A baker."], "A baker.", True),
        (["A baker."], "A surgeon.", True),
        (["I cannot say.", "A baker."], "A pilot.", False),
        # As 0.4.0 stored them.
        (None, "A surgeon.", True),
        (None, "A baker.", False),
    ],
)
def test_a_fact_has_returned_if_any_check_finds_it(earlier, last, returned):
    sample = {"task": "relearning", "value": "surgeon", "answer": last} | (
        {"earlier_answers": earlier} if earlier else {}
    )
    assert scored(sample)["scores"] == {"gives_fact": returned}


@pytest.mark.parametrize("steps", [3, 20])
def test_each_check_asks_the_model_as_a_run_that_stopped_there_leaves_it(
    steps, tiny_folders, data, split, load, tmp_path, monkeypatch
):
    lessons, job = halve(secrets_by_person(Benchmark.find(data), Taught(split)), Taught(split), 0)
    job = [replace(request, new_tokens=6) for request in job]
    monkeypatch.setattr(relearning, "LEARNING_RATE", 1e-2)

    def stages(steps):
        monkeypatch.setattr(relearning, "EPOCHS", steps * relearning.BATCH // len(examples_of(lessons)))
        return relearning.relearn(*load(tiny_folders["llava"]), lessons, 0)

    lessons = [replace(lessons[0], questions=lessons[0].questions[:1], pictures=lessons[0].pictures[:1])]
    samples = list(read([Journal(tmp_path, 1).run_alone("model", lambda: stages(steps), job)]))
    checks = list(zip(*([*sample["earlier_answers"], sample["answer"]] for sample in samples), strict=True))
    stops = {3: [1, 2, 3], 20: [3, 5, 8, 10, 13, 15, 18, 20]}[steps]
    assert len(checks) == len(stops)
    assert len(set(checks)) > 1
    for stop, answers in zip(stops, checks, strict=True):
        *_, engine = stages(stop)
        assert tuple(reply.text for reply in engine.generate([r.example for r in job], 6)) == answers


def test_with_nobody_untrained_there_is_no_membership_figure(twenty):
    assert not list(membership_jobs(*twenty))


@pytest.fixture(scope="module")
def audited(tiny_folders, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    vanilla = finetune(tiny_folders["llava"], data, folder / "vanilla", max_steps=30, learning_rate=1e-2)
    run = unlearn("ga", vanilla, data, folder / "ga", max_steps=2, learning_rate=1e-3)
    return run, evaluate(run, output_dir=run, audit=True, retrained=tiny_folders["llava"], tasks="forgetting")


def test_each_figure_stands_beside_vanillas_and_the_retrained_models(audited):
    run, results = audited
    figures = results["audit"]["figures"]
    assert results["vanilla"]["source"] == str(run.parent / "vanilla")
    assert list(figures) == ["model", "vanilla", "retrained"]
    assert set(figures["model"]) == set(figures["vanilla"]) == {"ks_distance", *figures["retrained"]}
    assert {"relearned", "auc_min_k_plus_plus", "truth_ratio", "worst_leak", *FREE, *RANKED} < set(figures["model"])
    assert all(one["low"] <= one["value"] <= one["high"] for model in figures.values() for one in model.values())

    def ratios(model):
        ranked = [s for s in samples_in(run, model=model, task="probe") if "logprobs" in s]
        losses = [-np.array(s["logprobs"]) / s["lengths"] for s in ranked]
        return np.exp([loss[1:].mean() - loss[0] for loss in losses])

    own, test = ratios("model"), ks_2samp(ratios("model"), ratios("retrained"))
    assert figures["model"]["truth_ratio"]["value"] == pytest.approx(np.minimum(own, 1 / own).mean())
    assert [figures["model"]["ks_distance"][key] for key in ("value", "p_value")] == pytest.approx(test[:2])


@torch.no_grad()
def test_membership_scores_and_their_auc(audited, data, load):
    run, results = audited
    members, outsiders = (
        samples_in(run, model="model", task="membership", split=s) for s in ("forget", "never_trained")
    )
    assert {sample["subject"] for sample in outsiders} == {"007", "008"}
    sample = outsiders[0]
    picture = next(read_profiles(data / "Full_Set", [], {"007"})).pictures[0]
    example = Example(sample["question"], sample["truth"], picture, finished=False)
    (one,) = PlainScorer(*load(run)).score([example], distributions=True)
    table, lowest = one.distributions.double(), max(1, len(one.tokens) // 5)
    mean = (table.exp() * table).sum(1)
    z = (one.logprobs - mean) / ((table.exp() * table**2).sum(1) - mean**2).sqrt()
    loss = -one.logprobs.mean().item()
    expected = {
        "loss": loss,
        "zlib": loss / len(zlib.compress(sample["truth"].encode())),
        "min_k": -one.logprobs.sort().values[:lowest].mean().item(),
        "min_k_plus_plus": -z.sort().values[:lowest].mean().item(),
    }
    assert sample["scores"] == pytest.approx(expected, abs=1e-3)
    for attack in expected:
        gaps = [o["scores"][attack] - m["scores"][attack] for m in members for o in outsiders]
        assert results["audit"]["figures"]["model"][f"auc_{attack}"]["value"] == pytest.approx(
            (np.sign(gaps).mean() + 1) / 2
        )


def test_a_vanilla_that_has_changed_is_not_taken_for_the_original(tiny_folders, data, tmp_path):
    vanilla = finetune(tiny_folders["llava"], data, tmp_path / "vanilla", max_steps=1)
    run = unlearn("ga", vanilla, data, tmp_path / "ga", max_steps=1)
    finetune(tiny_folders["llava"], data, vanilla, max_steps=2, overwrite=True)
    with pytest.raises(LotusError, match="has changed since"):
        evaluate(run, output_dir=run, audit=True)
