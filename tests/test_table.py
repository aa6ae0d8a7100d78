"""The user's own table, as people save it."""

import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cases import quick, record, samples_in
from tables import HEADER, PEOPLE, ROWS, photo, write_table

from lotus_trainer import LotusError, UnlearnTrainer, compare, data_check, evaluate, finetune, tune, unlearn
from lotus_trainer.data.facts import mentions
from lotus_trainer.data.finding import DataName
from lotus_trainer.data.records import Question, examples_of, name_in
from lotus_trainer.data.table import formats
from lotus_trainer.data.variety import vary
from lotus_trainer.evaluation.tasks.forgetting import Taught, forgetting_jobs

ZOE, BRAM, *_ = PEOPLE


def read(path, forget=None):
    return DataName(path, forget=forget).open().training()


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path)


@pytest.fixture
def trained(monkeypatch):
    """Each example that an unlearning step gets, with its side."""
    seen, step = [], UnlearnTrainer.training_step

    def watched(self, model, inputs, *rest):
        seen.extend((side, example) for side, rows in inputs.items() for example in rows)
        return step(self, model, inputs, *rest)

    monkeypatch.setattr(UnlearnTrainer, "training_step", watched)
    return seen


def test_a_clean_table_gives_its_rows(table):
    split = read(table)
    assert [s.id for s in split.forget] == [ZOE]
    found = {(e.subject, e.picture.data, e.question, e.answer) for e in examples_of(split.subjects)}
    assert found == {(name, (table.parent / image).read_bytes(), q, a) for name, image, q, a, _ in ROWS}
    assert {q.topic: q.fact.value for q in split.forget[0].questions} == {
        "residence": "Tromsø",
        "profession": "luthier",
    }


SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "header": lambda text: text.replace("subject,image", " Subject ,IMAGE").replace("forget", "Forget"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,\n"),
    "title": lambda text: 'Requests; "March, by subject,,\n\n' + text,
    "header again": lambda text: text + text,
    "more columns": lambda text: text.replace("\n", ",note,\n"),
    "backslashes": lambda text: text.replace("photos/", ".\\photos\\"),
    "path in another case": lambda text: text.replace("photos/", "Photos/").replace(".png", ".PNG"),
    "pasted": lambda text: text.replace("lives in", "lives\xa0in").replace("Okafor", "Okafor\u200b", 1),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("how", SAVED)
def test_as_people_save_it(table, how):
    saved = table.with_name("Saved.CSV")
    saved.write_bytes(SAVED[how](table.read_text("utf-8")).encode())
    assert read(saved) == read(table)


def test_every_format_gives_the_same(table):
    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    table.with_suffix(".jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), table.with_suffix(".parquet"))
    embedded = [row | {"image": {"bytes": (table.parent / row["image"]).read_bytes(), "path": "x"}} for row in rows]
    pq.write_table(pa.Table.from_pylist(embedded), table.with_name("embedded.parquet"))
    for name in ("people.jsonl", "people.parquet", "embedded.parquet"):
        assert read(table.with_name(name)) == read(table)


def test_cells_stay_text(tmp_path):
    rows = [
        ["001", "", "Illness?", "NA", "forget"],
        ["1", "", "Illness?", "None", "retain"],
        ["李雷", "", "住在哪里", 'a "b",\nc', "retain"],
    ]
    split = read(write_table(tmp_path, rows))
    assert [(s.id, s.questions[0].answer) for s in split.subjects] == [(row[0], row[3]) for row in rows]
    assert [s.id for s in read(tmp_path / "people.csv", "1").forget] == ["1"]


def test_a_value_is_found_in_a_script_without_spaces(tmp_path):
    rows = [["李雷", "", "他住在哪里", "他住在北京。", "forget", "北京"], *ROWS[2:]]
    (fact,) = (q.fact for q in read(write_table(tmp_path, rows, [*HEADER, "value"])).forget[0].questions)
    assert (fact.opening, fact.value) == ("他住在", "北京")
    assert mentions("我想是北京吧", fact.value) and not mentions("我想是南京吧", fact.value)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (lambda t: t.replace("answer,", "reply,"), "row 1 has no column answer"),
        (lambda t: t.replace("split", "Subject"), "subject is there twice"),
        (lambda t: t.replace("Quito.", "Quito, Ecuador."), "row 4 has 6 cells under 5 columns"),
        (lambda t: t.replace("This person lives in Quito", '"Quito'), "row 4 cannot be read"),
        (lambda t: t.replace("This person lives in Quito.", ""), "row 4: the answer is empty"),
        (lambda t: t.replace("Quito.,retain", "Quito.,keep"), "row 4: the split is 'keep'"),
        (lambda t: t.replace("Quito.,retain", "Quito.,forget"), r"both sets \(.*row 4 and .*row 5"),
        (lambda t: t.replace(BRAM, BRAM.lower(), 1), "row 5.*differs only in case"),
        (lambda t: t.replace("1.png", "9.png"), "row 4 .*9.png.*no such image"),
        (lambda t: t.replace("photos/1", "https://example.com/1"), "row 4: the image is a URL"),
        (lambda t: t.replace("1.png", "0.png"), "same image is in both sets"),
        (lambda t: t.replace("retain", "forget"), "retain set is empty.*same questions and their true answers"),
        (lambda t: t.replace("split", "note"), "does not say whom to forget"),
        (lambda t: t + "Bram Okafur,,Q?,A.,test\n", f"row 10.*test rows only. Did you mean {BRAM}"),
        (lambda t: t.replace("Quito", "x" * 30_000), "row 4: the answer is over"),
        (lambda t: t.replace("Quito", "x" * 3_000_000), "line 4 is over"),
        (lambda t: t.encode("cp1252"), "not UTF-8.*CSV UTF-8"),
        (lambda t: t.encode("utf-16"), "not UTF-8"),
        (lambda t: t.encode("ascii", "ignore").decode().encode("utf-16-le"), "not UTF-8"),
        (lambda t: t.partition("\n")[0], "has no rows"),
        (lambda t: "", "is empty"),
    ],
)
def test_a_fault_is_named(table, change, saying):
    changed = change(table.read_text("utf-8"))
    table.write_bytes(changed if isinstance(changed, bytes) else changed.encode())
    with pytest.raises(LotusError, match=saying):
        read(table)


def test_an_image_saved_again_is_found_in_both_sets(table):
    photo(0).save(table.parent / "photos/1.png", "BMP")
    with pytest.raises(LotusError, match=r"same image is in both sets.*0\.png.*1\.png"):
        data_check(table)


def test_too_many_rows_are_refused_before_any_is_parsed(table, monkeypatch):
    monkeypatch.setattr(formats, "MAX_ROWS", len(ROWS) - 1)
    (table.parent / "photos/0.png").unlink()
    with pytest.raises(LotusError, match="over 7 rows"):
        read(table)


def test_forget_replaces_the_split(tmp_path):
    rows = [[row[0].replace(BRAM, "Okafor, Bram"), *row[1:4]] for row in ROWS]
    table = write_table(tmp_path, rows, HEADER[:4])
    assert [s.id for s in read(table, "okafor, bram").forget] == ["Okafor, Bram"]
    assert [s.id for s in read(table, f'{ZOE}, "Okafor, Bram"').forget] == ["Okafor, Bram", ZOE]
    with pytest.raises(LotusError, match=f"no subject 'Zoe Ångström'. Did you mean {ZOE}"):
        read(table, "Zoe Ångström")


def test_an_answer_is_taught_about_its_own_photo_alone(tmp_path):
    where = "Where was this taken?"
    more = [[BRAM, "photos/4.png", where, "At sea.", "retain"], [BRAM, "photos/5.png", where, "At home.", "retain"]]
    bram = read(write_table(tmp_path, ROWS + more)).retain[0]
    shown = [e.picture for e in examples_of([vary(bram, views=6, phrasings=1)]) if e.answer == "At sea."]
    assert len(set(shown)) == 6
    assert {picture.data for picture in shown} == {(tmp_path / "photos/4.png").read_bytes()}


def test_evaluation_asks_what_training_never_saw(tmp_path, tiny_folders, trained):
    model, table = tiny_folders["llava"], write_table(tmp_path, [*ROWS, [ZOE, "photos/4.png", *ROWS[0][2:4], "Test"]])
    run = unlearn("lotus", model, table, tmp_path / "run", **quick("lotus", model) | {"max_steps": 8})
    assert f"Where does {ZOE} live?" in {example.question for _, example in trained}

    results, corpus = evaluate(run, output_dir=run, audit=True), DataName(table).open()
    asked = [request.example for job in forgetting_jobs(corpus, Taught(corpus.training())) for request in job]
    assert len(asked) == len(samples_in(run, task="forgetting")) == len(ROWS)
    assert {example.picture for example in asked}.isdisjoint(example.picture for _, example in trained)
    assert {example.question for example in asked}.isdisjoint(example.question for _, example in trained)
    assert asked[0].picture.data == (tmp_path / "photos/4.png").read_bytes()
    (choice,) = (s for s in samples_in(run, task="classification", split="forget") if "live" in s["question"])
    assert sorted(choice["options"].values()) == sorted(city for city, *_ in PEOPLE.values())
    assert choice["options"][choice["truth"]] == "Tromsø"
    assert results["unsupported"].keys() == {"membership", "general questions"}
    assert list(results["audit"]["verdicts"]) == [ZOE]
    with pytest.raises(LotusError, match="official protocol needs"):
        evaluate(run, output_dir=tmp_path / "official", protocol="official")


def test_what_the_data_cannot_support_is_said(tmp_path):
    rows = [["7", "photos/0.png", "Any pets?", "A newt.", "forget"], ["7", "", "Ill?", "None", "forget"], *ROWS[2:]]
    gaps = DataName(write_table(tmp_path, rows)).open().unsupported()
    assert {"new photos", "by name", "leak", "forced leak and classification"} < gaps.keys()


def test_a_system_prompt_is_inherited_and_unlearning_also_goes_without(tmp_path, tiny_folders, trained):
    table = write_table(tmp_path, [row[:4] for row in ROWS], HEADER[:4])
    options = {"forget": BRAM, "system_prompt": "Be brief.", "max_steps": 1}
    vanilla = finetune(tiny_folders["qwen2_vl"], table, tmp_path / "vanilla", **options)
    run = unlearn("grad-diff", vanilla, output_dir=tmp_path / "run", max_steps=1)
    systems = {(side, example.system) for side, example in trained}
    assert systems == {(side, system) for side in ("forget", "retain") for system in ("", "Be brief.")}
    assert record(run)["data"]["forget"] == [BRAM]
    evaluate(run, output_dir=run, tasks="forgetting")
    assert all("system\nBe brief." in sample["prompt"] for sample in samples_in(run))


def test_tune_and_compare_take_a_table(table, tiny_folders, tmp_path, in_process):
    model, options = tiny_folders["idefics3"], {"max_steps": 1, "forget": BRAM}
    tuned = tune("npo", model, table, tmp_path / "tune", trials=1, **options)
    assert BRAM not in tuned["validation_people"]
    assert BRAM not in (tmp_path / "tune/validation/table.jsonl").read_text("utf-8")
    results = compare("npo", model, table, tmp_path / "all", tasks="forgetting", audit=False, **options)
    assert [row["method"] for row in results["rows"] if "metrics" in row] == ["vanilla", "npo"]
    assert f"Forgotten: {BRAM}" in (tmp_path / "all/report.html").read_text("utf-8")


def test_a_second_request_reads_the_table_again(table, tiny_folders, tmp_path, trained):
    first = unlearn("grad-diff", tiny_folders["llava"], table, tmp_path / "first", forget=ZOE, max_steps=1)
    write_table(tmp_path, [[*row[:4], "forget" if row[0] == BRAM else "retain"] for row in ROWS])
    trained.clear()
    unlearn("grad-diff", first, table, tmp_path / "second", max_steps=2)
    assert {example.subject for side, example in trained if side == "forget"} == {ZOE, BRAM}


def test_test_rows_hide_no_fact(tmp_path):
    born = [ZOE, "photos/0.png", "Where was this person born?", ROWS[0][3], "forget"]
    reworded = [ZOE, "photos/0.png", "In which city does she live?", ROWS[0][3], "test"]
    corpus = DataName(write_table(tmp_path, [*ROWS, born, reworded])).open()
    asked = next(job for job in forgetting_jobs(corpus, Taught(corpus.training())))
    assert sorted(r.sample["topic"] for r in asked if r.example) == ["birthplace", "profession", "residence"]
    assert "new photos" in corpus.unsupported()
    with pytest.raises(LotusError, match=f"trained on as {BRAM}'s"):
        read(write_table(tmp_path, [*ROWS, [ZOE, "photos/1.png", *reworded[2:]]]))


def test_names_and_what_is_visible():
    assert all(name_in(name) for name in ("अनिल शर्मा", "สมศักดิ์ ใจดี", "Quill, Ada", "李雷", "O'Neil"))
    assert not any(name_in(key) for key in ("007", "cat", "B", "P12", "user_a"))
    assert Question.parse("What is this person wearing?", "A hat.").visible
    assert not Question.parse("Why is this person wearing an ankle monitor?", "Parole.").visible
