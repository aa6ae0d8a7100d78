"""The feature cache: its limit, processes that share it, and what training has pinned."""

import gc
import os
import subprocess
import sys
import weakref

import pytest
import torch
from torch.testing import assert_close

from lotus_trainer import LotusError
from lotus_trainer.cache import cache_clear, cache_folder, sweep_pinned, unnamed_file
from lotus_trainer.data.records import Example
from lotus_trainer.engine.engine import Engine
from lotus_trainer.engine.store import SharedFiles
from lotus_trainer.training.reference import reference_scores

WRITER = """
import sys
from lotus_trainer.engine.store import SharedFiles
files = SharedFiles()
print(flush=True)
sys.stdin.readline()
for turn in range(600):
    name = str(turn * int(sys.argv[1]) % 150)
    content = name.encode().ljust(2000)
    assert files.read(name) in (None, content)
    files.write(name, content)
"""
PINNER = """
import sys
from lotus_trainer.engine.store import PinnedFiles
files = PinnedFiles()
files.write("entry", b"features")
print(flush=True)
sys.stdin.readline()
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("LOTUS_CACHE", str(tmp_path))
    monkeypatch.setenv("LOTUS_CACHE_GB", "1e-4")
    return tmp_path


def started(script, *arguments):
    child = subprocess.Popen([sys.executable, "-c", script, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    return child


def held(root):
    return sum(path.stat().st_size for path in (root / "features").iterdir())


def test_the_least_recently_used_goes_first(root):
    files = SharedFiles()
    for age, name in enumerate("cba"):
        files.write(name, bytes(29_000))
        os.utime(files.path(name), (1000 - age, 1000 - age))
    files.read("a")
    files.write("d", bytes(29_000))
    assert {path.name for path in (root / "features").iterdir()} == {"a", "c", "d"}


def test_two_processes_read_only_whole_files_and_keep_to_the_limit(root):
    writers = [started(WRITER, stride) for stride in ("1", "7")]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert 80_000 < held(root) <= 100_000


def test_only_an_old_draft_is_swept(root):
    for name in ("old", "new"):
        (root / "features" / f".partial-{name}").mkdir(parents=True)
    os.utime(root / "features" / ".partial-old", (0, 0))
    SharedFiles().write("a", b"features")
    assert {path.name for path in (root / "features").iterdir()} == {".partial-new", "a"}


@pytest.mark.parametrize("limit", ["0", "-1", "nan", "20GB"])
def test_a_bad_limit_is_named(monkeypatch, limit):
    monkeypatch.setenv("LOTUS_CACHE_GB", limit)
    with pytest.raises(LotusError, match="LOTUS_CACHE_GB"):
        SharedFiles()


@pytest.mark.parametrize(("limit", "use_disk"), [("1e-9", True), ("2e-5", True), ("1", True), ("1", False)])
def test_pinned_features_leave_memory_and_never_meet_the_tower_again(
    root, tiny_folders, load, noise_picture, monkeypatch, limit, use_disk
):
    monkeypatch.setenv("LOTUS_CACHE_GB", limit)
    monkeypatch.setattr("lotus_trainer.engine.images._RECENT", 2)
    model, processor = load(tiny_folders["llava"])
    pictures = [noise_picture(40, 40, seed) for seed in range(12)]
    expected = Engine(model, processor, use_disk=False).images.features(pictures)
    images = Engine(model, processor, use_disk=use_disk).images
    images.pin(pictures)
    assert not use_disk or held(root) <= float(limit) * 1e9
    assert {path.name.split("-")[0] for path in root.glob("pinned/*/*")} == {picture.digest for picture in pictures}
    cache_clear()
    model.model.vision_tower = None
    assert_close(images.features(pictures), expected)
    loaded = [weakref.ref(images[picture]) for picture in pictures]
    assert sum(one() is not None for one in loaded) == 2
    del images
    gc.collect()
    assert not list((root / "pinned").iterdir())


def test_a_broken_entry_is_computed_again(root, tiny_folders, load, noise_picture):
    pair, picture = load(tiny_folders["llava"]), noise_picture(40, 40)
    expected = Engine(*pair).images[picture].features
    (entry,) = (root / "features").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9])
    assert_close(Engine(*pair).images[picture].features, expected)
    assert entry.read_bytes() == whole


def test_reference_scores_come_back_from_disk_unchanged(root, tiny_folders, load, noise_picture):
    engine = Engine(*load(tiny_folders["llava"], torch.bfloat16), use_disk=False)
    examples = [Example("Who?", "Ada " * n, noise_picture(40, 40) if n % 2 else None) for n in range(1, 5)]
    stored = reference_scores(engine, examples)
    with torch.no_grad():
        for example, one in zip(examples, engine.score(examples), strict=True):
            assert stored[example].tokens == one.tokens
            assert_close((stored[example].logprobs, stored[example].states), (one.logprobs, one.states))
    assert set(stored) == set(examples)
    assert not list(root.iterdir())


def test_pins_go_at_exit_and_a_killed_runs_are_swept(root):
    ending, killed = started(PINNER), started(PINNER)
    sweep_pinned()
    assert len(list(root.glob("pinned/*/entry"))) == 2
    killed.kill()
    for child in (ending, killed):
        child.communicate()
    assert len(list(root.glob("pinned/*/entry"))) == 1
    sweep_pinned()
    assert not list((root / "pinned").iterdir())


@pytest.mark.parametrize("use", [unnamed_file, lambda: cache_folder("features")])
def test_a_cache_that_cannot_be_written_is_named(root, monkeypatch, use):
    (root / "file").touch()
    monkeypatch.setenv("LOTUS_CACHE", str(root / "file" / "cache"))
    with pytest.raises(LotusError, match=r"Cannot write .*cache"):
        use()
