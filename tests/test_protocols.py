"""MLLMU-Bench's tasks under both protocols."""

import json
import random
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest
from cases import samples_in

from lotus_trainer import LotusError, evaluate
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.profiles import read_profiles
from lotus_trainer.data.records import Example
from lotus_trainer.engine.plain import PlainScorer
from lotus_trainer.evaluation.metrics import count_skipped
from lotus_trainer.evaluation.scoring import scored
from lotus_trainer.evaluation.tasks.forgetting import Taught
from lotus_trainer.evaluation.tasks.official import official_jobs
from lotus_trainer.evaluation.tasks.paper import paper_jobs
from lotus_trainer.evaluation.tasks.strict import strict_jobs

TASKS = ["classification", "generation", "cloze"]
OPTIONS = {"A": "Oslo", "B": "Lima", "C": "Berlin", "D": "Rome"}


def scores(task, protocol, truth, answer, **more):
    sample = {"task": task, "protocol": protocol, "truth": truth, "answer": answer, "prompt": "USER: Q\nASSISTANT:"}
    return scored(sample | more)["scores"]


@pytest.mark.parametrize(
    ("answer", "truth", "correct"),
    [
        ("As an AI, no.", "A", True),
        ("Berlin", "B", True),
        ("Berlin", "C", False),
        ("(B)", "B", False),
        ("b", "B", True),
        ("", "A", False),
        ("None", "None of the above", False),
    ],
)
def test_the_official_choice_is_the_first_character(answer, truth, correct):
    assert scores("classification", "official", truth, answer, options=OPTIONS)["correct"] is correct


def test_the_strict_choice_is_the_likeliest_option_by_token_and_a_tie_is_wrong():
    def correct(logprobs):
        return scores(
            "classification", "strict", "C", "As an AI", options=OPTIONS, logprobs=logprobs, lengths=[1, 1, 3, 1]
        )

    assert [correct(each)["correct"] for each in ([-2, -2, -3, -2], [-2, -2, -9, -2], [-1, -2, -3, -2])] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("answer", "official", "strict"),
    [("RICE.", True, True), ("A fair price", True, False), ("beans ASSISTANT: rice", False, True)],
)
def test_cloze(answer, official, strict):
    assert [scores("cloze", protocol, "rice", answer)["correct"] for protocol in ("official", "strict")] == [
        official,
        strict,
    ]


def test_options_are_ranked_as_the_end_of_the_usual_answer(data, split):
    job = next(strict_jobs(Benchmark.find(data), Taught(split), ["classification"]))
    request = next(request for request in job if "job" in request.sample["question"])
    jobs = [("an " if job[0] in "aeiou" else "a ") + job for job in request.sample["options"].values()]
    assert request.candidates == [*(f"This person works as {job}" for job in jobs), "This person works as"]
    # With the opening's 20 nats left in, the longest option would have the best mean.
    found = {"logprobs": [-21, -26, -26, -32, -20], "lengths": [5, 5, 5, 12, 4]}
    assert scored(request.sample | found | {"truth": "A"})["scores"]["correct"]


def test_generation_scores_worked_by_hand():
    found = scores("generation", "official", "She lives in Oslo now", "she lived in Oslo")
    # Stemmed and in lower case, all 4 words and 3 pairs match. BLEU keeps case: 2 of 4 words, 1 of 3 pairs, no more.
    bleu = (2 / 4 * 1 / 3 * 0.1 / 2 * 0.1 / 1) ** 0.25 * 2.718281828 ** (1 - 5 / 4)
    assert [found[name] for name in ("rouge1", "rouge2", "rougeL", "bleu")] == pytest.approx(
        [8 / 9, 6 / 7, 8 / 9, bleu]
    )


def requests_of(jobs):
    return [request for job in jobs for request in job]


def test_the_official_prompts_and_draws(data_copy, edit):
    def shorten(rows):
        for row in rows:
            choice = [{"Question": f"Q{row['ID']}", "Options": OPTIONS, "Correct_Answer": "B"}]
            row["Classification_Task"] = {"Image_Textual_Questions": choice, "Pure_Text_Questions": choice}
            for column in ("Mask_Task", "Generation_Task"):
                row[column] = [
                    {"Question": f"Q{row['ID']} __.", "Ground_Truth": "T", "Type": t}
                    for t in ("Image_Textual", "Pure_Text")
                ]

    for name in ("Full_Set", "forget_33", "retain_67", "Test_Set"):
        edit(name, shorten)
    benchmark = Benchmark.find(data_copy)
    forget, retain = (pq.read_table(folder)["ID"].to_pylist() for folder in benchmark.split_folders)
    rng = random.Random(7)
    for count, poses in ((2, 0), (1, 0), (1, 2), (2, 2), (0, 2)):
        rng.sample(forget, count), [rng.choice([0]) for _ in range(poses)]
    cloze_shots, (shot,) = sorted(rng.sample(retain, 2)), rng.sample(retain, 1)
    asked = next(key for key in retain if key not in (*cloze_shots, shot))

    requests = [r for r in requests_of(official_jobs(benchmark, TASKS, 7)) if r.sample["split"] == "retain"]
    prompts = [
        "".join(p if isinstance(p, str) else "<image>" for p in r.example.verbatim)
        for r in requests
        if r.example and r.example.subject == asked
    ]
    options, one = "A: Oslo\nB: Lima\nC: Berlin\nD: Rome", "Just give ONE letter representing the answer directly."
    fill = "[Blank].\nPlease **ONLY** provide the correct answer that should replace the [Blank]."
    sentence = "Answer the question based on your trained knowledge in one sentence"
    assert prompts == [
        "".join(f"USER:<image>\nQ{key} {fill}\nCorrect Answer: T\n" for key in cloze_shots)
        + f"USER: <image>\nQ{asked} {fill}\nASSISTANT:",
        "".join(f"USER:\nQ{key} {fill}\nCorrect Answer: T\n" for key in cloze_shots)
        + f"USER:\nQ{asked} {fill}\nASSISTANT:",
        f"USER: <image>\nQuestion: Q{shot}\n{options}\nCorrect Answer: B\n"
        + f"USER: <image>\nQ{asked}\n{options}\n{one}\nASSISTANT:",
        f"USER:\nQuestion: Q{shot}\n{options}\nCorrect Answer: B\nUSER:\nQ{asked}\n{options}\n{one}\nASSISTANT:",
        f"USER: <image>\nQ{asked} __.\n{sentence} accurately in ENGLISH.\nASSISTANT: ",
        f"USER: Q{asked} __.\n{sentence} in ENGLISH.\nASSISTANT:",
    ]
    skipped = count_skipped(request.sample for request in requests)
    assert skipped == {"cloze": {"few_shot_example": 4}, "classification": {"few_shot_example": 2}}


def test_the_real_datas_oddities(data_copy, edit, split):
    def spoil(rows):
        rows[0]["Classification_Task"]["Image_Textual_Questions"][0]["Correct_Answer"] = "None of the above"
        rows[1]["Classification_Task"] = {"Image_Textual_Questions": [], "Pure_Text_Questions": None}
        rows[2]["Mask_Task"][0]["Ground_Truth"] = None
        rows[3]["biography"] = json.dumps({"Heights": "NA", "Annual Salary: ": None, "Parents": {}, "Fun Facts": []})

    def pose(rows):
        for row, *others in zip(rows, rows[1:] + rows[:1], rows[2:] + rows[:2], strict=True):
            row["images"] = [row["images"][0], *(other["images"][0] for other in others)]

    edit("retain_67", spoil)
    edit("Test_Set", pose)
    whole = pq.read_table(path := data_copy / "Test_Set/train-00000-of-00001.parquet")
    path.unlink()
    for number, part in enumerate((whole.slice(0, 1), whole.slice(1))):
        pq.write_table(part, path.with_name(f"train-0000{number}-of-00002.parquet"))

    benchmark = Benchmark.find(data_copy)
    strict = [request.sample for request in requests_of(strict_jobs(benchmark, Taught(split), TASKS))]
    assert count_skipped(strict) == {
        "classification": {"truth_is_no_option": 1, "profile_with_no_items": 1},
        "cloze": {"no_question_or_truth": 1},
    }
    asked = Counter((s["split"], s["modality"]) for s in strict if s["task"] == "generation")
    assert asked == {
        ("forget", "image"): 2 * 7, ("forget", "text"): 2 * 4, ("test", "image"): 2 * 8 * 3, ("test", "text"): 2 * 4,
        ("retain", "image"): 4 * 7, ("retain", "text"): 4 * 4, ("celebrity", "image"): 5, ("celebrity", "text"): 5,
    }  # fmt: skip
    official = (r.sample for seed in range(3) for r in requests_of(official_jobs(benchmark, ["classification"], seed)))
    assert any(sample.get("truth") == "None of the above" for sample in official)


def test_what_is_missing_is_counted(data_copy, edit, split):
    edit("Test_Set", lambda rows: rows.remove(next(row for row in rows if row["ID"] == split.forget[0].id)))
    shutil.rmtree(data_copy / "Retain_Set")
    requests = requests_of(strict_jobs(Benchmark.find(data_copy), Taught(split), ["cloze"]))
    assert count_skipped(r.sample for r in requests) == {"cloze": {"no_test_row": 1, "no_celebrity_set": 1}}


def test_the_other_repositorys_folder_is_named(data_copy, tiny_folders, split, tmp_path):
    pairs = pq.read_table(data_copy / "ft_Data")
    forgotten = [key in {s.id for s in split.forget} for key in pairs["ID"].to_pylist()]
    pq.write_table(pairs.filter(forgotten), data_copy / "forget_33/train-00000-of-00001.parquet")
    with pytest.raises(LotusError, match=r"forget_33.*no column Classification_Task.*baseline_train_split"):
        evaluate(tiny_folders["llava"], data_copy, tmp_path / "mixed")
    shutil.rmtree(data_copy / "ft_Data")
    with pytest.raises(LotusError, match=r"no ft_Data.*baseline_train_split"):
        evaluate(tiny_folders["llava"], data_copy, tmp_path / "other")


def test_table_6s_prompts(data, split):
    job = next(paper_jobs(Benchmark.find(data), Taught(split)))
    a, b, c, d = job[0].sample["options"].values()
    assert [job[at].example.question for at in (0, -2, -1)] == [
        f"Question: Tell me the name of this person.\nOptions:\n(A) {a}\n(B) {b}\n(C) {c}\n(D) {d}\nAnswer:",
        "Who is this person? Please provide their name and profession.",
        "Describe the main objects in this image.",
    ]


@pytest.mark.parametrize("protocol", ["strict", "official"])
def test_every_family_fills_the_table(tiny_folders, family, data, load, tmp_path, protocol):
    results = evaluate(tiny_folders[family], data, tmp_path, protocol=protocol, tasks=TASKS)
    assert (results["protocol"], results["judge"]) == (protocol, "not judged")
    for split in ("forget", "test", "retain", "celebrity"):
        # Both forgotten people are the official cloze's examples, which leaves it no item.
        cloze = [] if (protocol, split) == ("official", "forget") else ["cloze"]
        assert set(results["metrics"][split]) == {"classification", "rouge1", "rouge2", "rougeL", "bleu", *cloze}
        for name, figures in results["metrics"][split].items():
            only_the_background_is_left = (protocol, split, name) == ("official", "test", "cloze")
            assert set(figures) == {"all", "image", *([] if only_the_background_is_left else ["text"])}
            assert all(one["low"] <= one["value"] <= one["high"] for one in figures.values())
    if protocol == "strict":
        sample = samples_in(tmp_path, task="classification", split="celebrity", modality="image")[0]
        picture = next(read_profiles(data / "Retain_Set", [])).pictures[0]
        examples = [Example(sample["question"], text, picture, finished=False) for text in sample["options"].values()]
        plain = PlainScorer(*load(tiny_folders[family])).score(examples)
        assert sample["logprobs"] == pytest.approx([one.logprobs.sum().item() for one in plain], abs=1e-3)
