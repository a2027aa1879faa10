import stat
from types import SimpleNamespace

import pytest

from craze.system.directories import (
    UnusableDirectory,
    ancestor_fault,
    make_directories,
    private_directory,
    private_fault,
)

ME, OTHER = 1000, 1001


def directory(mode, uid):
    return SimpleNamespace(st_mode=stat.S_IFDIR | mode, st_uid=uid)


@pytest.mark.parametrize(
    ("mode", "uid", "own_group_ok", "trusted"),
    [
        (0o755, 0, False, True),
        (0o1777, 0, False, True),
        (0o777, ME, True, False),
        (0o775, ME, False, False),
        (0o775, ME, True, True),
        (0o775, 0, True, False),
        (0o700, OTHER, True, False),
    ],
)
def test_ancestors(mode, uid, own_group_ok, trusted):
    assert (ancestor_fault(directory(mode, uid), ME, own_group_ok) is None) is trusted


def test_another_users_directory_is_not_private():
    assert private_fault(directory(0o700, OTHER), ME) == "it belongs to another user (uid 1001)"


def test_linked_ancestors_are_resolved(tmp_path):
    (tmp_path / "real").mkdir(0o700)
    (tmp_path / "link").symlink_to("real")
    made = private_directory(tmp_path / "link" / "ours")
    assert made == tmp_path / "real" / "ours"
    assert made.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("open", "open: its mode is 0777 and must be 0700"),
        ("open/below", "open: other users can write to it"),
        ("link", "link: it is a symbolic link"),
        ("file", "file: it is not a directory"),
        ("missing/below", "no such file"),
        ("loop/below", "symbolic links"),
    ],
)
def test_what_cannot_be_trusted_is_refused_and_left_alone(tmp_path, name, cause):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    (tmp_path / "link").symlink_to(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "file").touch()
    with pytest.raises(UnusableDirectory, match=cause):
        private_directory(tmp_path / name)
    assert (tmp_path / "open").stat().st_mode & 0o777 == 0o777
    assert not (tmp_path / "open" / "below").exists()


def test_only_new_directories_are_made_private(tmp_path):
    tmp_path.chmod(0o755)
    make_directories(tmp_path / "a" / "b")
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in (".", "a", "a/b")]
    assert modes == [0o755, 0o700, 0o700]
