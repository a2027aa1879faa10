"""A delete, a restore and a purge that meet another command, or are cut off."""

import os
from pathlib import Path

import pytest
import trio

from craze.errors import Failure
from craze.fleet.deletion import restore_session
from craze.fleet.sessions import read_fleet
from craze.fleet.update import SessionChanges, update_session
from craze.store import index
from craze.store.paths import index_path
from craze.store.session_metadata import save_parent_and_labels
from tests.fleet.journals import WrittenRun
from tests.support.stored_files import files_with


@pytest.fixture(autouse=True)
def saved():
    WrittenRun("s-1").turn("hi").saved("the old title").close()


def test_a_rename_just_before_a_delete_locks_the_index_is_kept(craze, monkeypatch):
    real = index._locked

    def rename_first(seconds):
        monkeypatch.setattr(index, "_locked", real)
        assert index.retitle_session("s-1", "new")
        return real(seconds)

    monkeypatch.setattr(index, "_locked", rename_first)
    craze("delete", "s-1")
    assert craze("restore", "s-1") == "restored s-1 (new)\n"


def test_a_rename_that_a_delete_overtakes_says_so(craze):
    chosen = read_fleet().find("s-1")
    craze("delete", "s-1")
    with pytest.raises(Failure, match="not renamed"):
        trio.run(update_session, chosen, SessionChanges(title="new"))


def test_a_purge_that_is_killed_once_the_rows_are_gone_can_be_finished(craze, home, monkeypatch):
    class Killed(BaseException):
        pass

    def replace_and_die(source, target, real=os.replace):
        real(source, target)
        if Path(target).name == index_path().name:
            raise Killed

    save_parent_and_labels("s-1", "", ["mine"])
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_and_die)
        with pytest.raises(Killed):
            craze("purge", "s-1")
    assert not index.read_index()
    assert craze("purge", "s-1").startswith("purged s-1")
    assert not read_fleet().all_metadata
    assert not files_with("the old title", home)


def test_a_restore_that_a_purge_overtakes_says_so(craze):
    craze("delete", "s-1")
    chosen = read_fleet().find("s-1")
    craze("purge", "s-1")
    with pytest.raises(Failure, match="purged meanwhile"):
        trio.run(restore_session, chosen)
    assert not read_fleet().sessions
