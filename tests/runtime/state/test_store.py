"""A state file that is damaged, deleted or copied."""

import random
import shutil
from pathlib import Path

import pytest

from edgewear.errors import InputError
from edgewear_runtime.state import statefile
from edgewear_runtime.state.identity import Home, instance_of
from edgewear_runtime.state.store import Store

PAGE = 4096
STEPS = {serial: random.Random(serial).randbytes(900 if serial % 3 else 9000) for serial in range(12)}


def filled(folder):
    store = Store(folder)
    for serial, step in STEPS.items():
        store.put_step("m", "t", serial, 1, b"{}", step)
    store.put("latest", "m/t", b"{}")
    store.commit()
    return store


def steps(store):
    return dict(store.steps("m", "t", None, 99))


def zero(folder, page):
    with (folder / "state.db").open("r+b") as file:
        file.seek(page * PAGE)
        file.write(bytes(PAGE))


def test_any_zeroed_page_is_found_kept_and_costs_only_what_it_held(tmp_path):
    filled(tmp_path / "whole").close()
    pages, saved = (tmp_path / "whole/state.db").stat().st_size // PAGE, []
    for page in range(pages):
        zero(folder := shutil.copytree(tmp_path / "whole", tmp_path / str(page)), page)
        damaged = (folder / "state.db").read_bytes()
        with pytest.raises(InputError, match="is damaged"):
            statefile.check(folder)
        store = Store(folder)
        assert steps(store).items() <= STEPS.items() and store.losses == (steps(store) != STEPS)
        saved.append(len(steps(store)))
        store.close()
        assert (folder / "state.db.damaged-1").read_bytes() == damaged
        with pytest.raises(InputError, match="was damaged"):
            statefile.check(folder)
        (folder / "state.db.damaged-1").unlink()
        statefile.check(folder)
    assert sum(count < len(STEPS) / 2 for count in saved) <= 2  # the file's first page, and the table's


def test_damage_while_in_use_is_mended_without_losing_the_open_transaction(tmp_path):
    filled(tmp_path).close()
    store = Store(tmp_path)
    zero(tmp_path, (tmp_path / "state.db").stat().st_size // PAGE - 1)
    store.db.execute("PRAGMA shrink_memory")
    store.put("latest", "m/u", b"new")
    assert 0 < len(steps(store)) < len(STEPS) and store.commit() and store.losses == 1
    store.close()
    assert Store(tmp_path).facts("latest") == {"m/t": b"{}", "m/u": b"new"}
    assert "was damaged" in next(statefile.problems(tmp_path))


@pytest.mark.parametrize("gone", ["state.db", "state.db-wal", "state.db*", "*", "."])
def test_a_file_deleted_while_in_use_loses_nothing(tmp_path, gone):
    store = filled(folder := tmp_path / "state")
    store.put("latest", "m/u", b"new")
    shutil.rmtree(folder) if gone == "." else [path.unlink() for path in folder.glob(gone)]
    assert store.commit() and "Nothing was lost" in next(statefile.problems(folder))
    with pytest.raises(InputError, match="in use"):
        Store(folder)
    store.close()
    store = Store(folder)
    assert steps(store) == STEPS and len(store.facts("latest")) == 2 and not store.losses


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_a_file_deleted_or_emptied_between_runs_is_named(tmp_path, lose):
    filled(tmp_path).close()
    lose(tmp_path / "state.db")
    with pytest.raises(InputError, match="is missing"):
        statefile.check(tmp_path)
    Store(tmp_path).close()
    assert "was missing" in next(statefile.problems(tmp_path))


def test_a_copy_gets_its_own_session_and_a_folder_that_was_moved_keeps_its_own(tmp_path):
    def instance(name, node="a"):
        store = Store(tmp_path / name)
        found = instance_of(store, node)
        store.commit()
        store.close()
        return found

    first = instance("one")
    shutil.copytree(tmp_path / "one", tmp_path / "copy")
    assert instance("copy") != first == instance("one")
    (tmp_path / "one").rename(tmp_path / "moved")
    assert instance("moved") == first != instance("moved", node="b")
    original = Home("a", "/state", frozenset({"02:01"}))
    assert Home("a", "/state", frozenset({"02:02"})).is_copy_of(original)
    assert not Home("a", "/state", frozenset({"02:01", "02:03"})).is_copy_of(original)
