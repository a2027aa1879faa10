import fcntl
import os

import pytest

from craze.system.locks import is_held, lock_within, read_holder, try_lock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.lock"


def test_one_holder_at_a_time(path):
    with try_lock(path):
        assert is_held(path)
        assert try_lock(path) is None
        assert lock_within(path, 0.01) is None
    assert not is_held(path)
    with try_lock(path) as again:
        assert again.is_in_place()
    again.release()


def test_a_signature_lasts_as_long_as_the_lock(path):
    with try_lock(path) as lock:
        assert read_holder(path) == (None, "")
        lock.sign("abc")
        assert read_holder(path) == (os.getpid(), "abc")
    assert read_holder(path) == (None, "")


def test_a_probe_creates_nothing_and_does_not_see_another_probe(path):
    assert not is_held(path)
    assert not path.exists()
    with path.open("w") as other_probe:
        fcntl.flock(other_probe, fcntl.LOCK_SH)
        assert not is_held(path)


def test_a_file_unlinked_between_open_and_lock_is_not_taken_for_the_lock(path, monkeypatch):
    real_flock = fcntl.flock

    def unlink_then_flock(*arguments):
        monkeypatch.setattr(fcntl, "flock", real_flock)
        path.unlink()
        real_flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", unlink_then_flock)
    with try_lock(path):
        assert is_held(path)


def test_a_link_is_not_followed(path, tmp_path):
    path.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="symbolic links"):
        try_lock(path)
