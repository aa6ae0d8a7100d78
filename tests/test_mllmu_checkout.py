"""Working inside MLLMU-Bench's checkout, which has a `baselines` folder of its own."""

import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from lotus_trainer import dry_run
from lotus_trainer.methods import trainer_class
from lotus_trainer.workflows.child import run_in_child

PROJECT = Path(__file__).parents[1].resolve()
THEIRS = "raise SystemExit('this file of the checkout was run')"


def make_checkout(folder, files):
    for name in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(THEIRS)
    return folder


@pytest.fixture
def fresh_imports():
    """As in a process that has imported no `baselines` yet."""

    def take_out():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if "baselines" in name.partition(".")[0]}

    before = take_out()
    yield
    take_out()
    sys.modules.update(before)


# On a disk that ignores case, its GA.py is also ga.py.
@pytest.mark.parametrize(
    "files", [["baselines/GA.py"], ["baselines/ga.py"], ["baselines/__init__.py", "baselines/ga.py"], ["baselines.py"]]
)
def test_our_methods_are_found_whatever_its_folder_holds(tmp_path, monkeypatch, fresh_imports, files):
    # An editable install is searched after every folder on the path, even one with no __init__.py.
    others = [entry for entry in sys.path if Path(entry).resolve() != PROJECT]
    monkeypatch.setattr(sys, "path", [str(make_checkout(tmp_path, files)), *others])
    assert Path(inspect.getfile(trainer_class("ga"))).resolve() == PROJECT / "baselines/ga.py"
    assert trainer_class("ga") is trainer_class("ga")


@pytest.mark.parametrize("theirs_first", [True, False])
def test_a_script_there_still_gets_its_own_package(tmp_path, monkeypatch, fresh_imports, theirs_first):
    (tmp_path / "baselines").mkdir()
    (tmp_path / "baselines/__init__.py").write_text("OWNER = 'theirs'")
    monkeypatch.syspath_prepend(tmp_path)
    if theirs_first:
        import_module("baselines")
    assert trainer_class("npo").__name__ == "NPO"
    assert import_module("baselines").OWNER == "theirs"


def test_elsewhere_a_method_is_the_class_that_is_imported():
    assert trainer_class("ga") is import_module("baselines.ga").GradientAscent


def test_a_child_process_there_finds_our_method(tiny_folders, data, tmp_path, monkeypatch):
    monkeypatch.chdir(make_checkout(tmp_path, ["baselines/__init__.py", "baselines/npo.py"]))
    plain = subprocess.run([sys.executable, "-c", "import baselines"], capture_output=True, text=True)
    assert "checkout was run" in plain.stderr
    run_in_child(dry_run, None, method="npo", model=tiny_folders["llava"], data=data)
