import json
import shutil
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch
from chat_server import serving
from PIL import Image

from lotus_trainer import data_make
from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.pictures import Picture
from lotus_trainer.families.checkpoint import Checkpoint


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOTUS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def offline(request, monkeypatch):
    if not request.node.get_closest_marker("demo"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="session")
def tiny_folders(tmp_path_factory):
    folders = {}
    for family in tiny.FAMILIES:
        folders[family] = tmp_path_factory.mktemp(family)
        for part in tiny.build(family):
            part.save_pretrained(folders[family])
    return folders


@pytest.fixture(params=tiny.FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="session")
def load():
    def load(folder, dtype=torch.float32):
        checkpoint = Checkpoint.find(folder)
        return checkpoint.load_model(dtype, torch.device("cpu")), checkpoint.load_processor()

    return load


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Six people, of whom two are to be forgotten, and two more who are never trained on."""
    return data_make(tmp_path_factory.mktemp("data") / "bench", seed=3, people=6, forget=2, unseen=2)


@pytest.fixture(scope="session")
def split(data):
    return Benchmark.find(data).training()


@pytest.fixture
def data_copy(data, tmp_path):
    return shutil.copytree(data, tmp_path / "bench")


@pytest.fixture
def edit(data_copy):
    """Rewrite one folder of `data_copy` with `change(rows)`, which edits the list in place."""

    def edit(name, change):
        (path,) = (data_copy / name).glob("*.parquet")
        table = pq.read_table(path)
        rows = table.to_pylist()
        change(rows)
        pq.write_table(pa.Table.from_pylist(rows) if rows else table.slice(0, 0), path)

    return edit


@pytest.fixture(scope="session")
def noise_picture():
    def noise_picture(width, height, seed=0):
        blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
        file = BytesIO()
        Image.fromarray(blocks).resize((width, height)).save(file, "PNG")
        return Picture.from_bytes(file.getvalue(), "noise")

    return noise_picture


@pytest.fixture
def endpoint():
    with serving() as server:
        yield server


def run_here(calls):
    """In place of a child process, which takes ten seconds to import its libraries."""

    def run(function, ranks, /, **arguments):
        calls.append(arguments)
        function(**json.loads(json.dumps(arguments, default=str)))

    return run


@pytest.fixture
def in_process(monkeypatch):
    """The arguments of each call that a comparison or a tuning would have made in a child."""
    monkeypatch.setattr("lotus_trainer.workflows.testbed.run_in_child", run_here(calls := []))
    return calls


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("lotus_trainer.workflows.compare.write_report", lambda *_: None)


@pytest.fixture(scope="session")
def comparison(tiny_folders, data, tmp_path_factory):
    """Its folder and results. `rmu` fails, since its block is beyond the tiny model's."""
    from lotus_trainer import compare

    folder, model = tmp_path_factory.mktemp("comparison"), tiny_folders["idefics3"]
    config = tmp_path_factory.mktemp("config") / "options.yaml"
    config.write_text(json.dumps({"methods": {"retrain": {"base_model": str(model)}}}))
    options = {"max_steps": 2, "logging_steps": 1, "warmup_steps": 0, "views": 3, "config": config}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lotus_trainer.workflows.testbed.run_in_child", run_here([]))
        return folder, compare("lotus,rmu,refusal,npo,retrain", model, data, folder, tasks="classification", **options)
