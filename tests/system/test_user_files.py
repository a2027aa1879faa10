import errno
import os

import pytest

from craze.system.user_files import change_content

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / ("n" * 255)).write_bytes(b"old content")
    path.chmod(0o750)
    return path


def refuse(number):
    def refused(*_):
        raise OSError(number, os.strerror(number))

    return refused


@pytest.mark.parametrize(("keep_links", "twin_has"), [(True, b"new"), (False, b"old content")])
def test_a_hard_link_is_kept_unless_that_is_not_wanted(path, keep_links, twin_has):
    (twin := path.with_name("twin")).hardlink_to(path)
    change_content(path, b"new", keep_links=keep_links)
    assert (path.read_bytes(), twin.read_bytes()) == (b"new", twin_has)
    assert (path.stat().st_mode & 0o777, len(list(path.parent.iterdir()))) == (0o750, 2)


@as_root
@pytest.mark.parametrize("may_chown", [True, False])
def test_the_owner_stays(path, monkeypatch, may_chown):
    os.chown(path, 1234, 5678)
    if not may_chown:
        monkeypatch.setattr(os, "chown", refuse(errno.EPERM))
    change_content(path, b"new")
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_gid) == (b"new", 1234, 5678)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("links", [0, 1])
def test_a_write_that_fails_halfway_leaves_the_old_content(path, monkeypatch, links):
    def fills_up(descriptor, data, offset):
        return refuse(errno.ENOSPC)() if offset >= 20 else pwrite(descriptor, data[:20], offset)

    if links:
        path.with_name("twin").hardlink_to(path)
    pwrite = os.pwrite
    monkeypatch.setattr(os, "pwrite", fills_up)
    with pytest.raises(OSError, match="No space"):
        change_content(path, b"x" * 100)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old content"] * (1 + links)


def test_old_content_that_cannot_be_put_back_is_left_in_a_copy(path, monkeypatch):
    def fails_for_the_file(descriptor):
        if os.fstat(descriptor).st_nlink > 1:
            refuse(errno.EIO)()

    path.with_name("twin").hardlink_to(path)
    monkeypatch.setattr(os, "fsync", fails_for_the_file)
    with pytest.raises(OSError, match="its old content is in") as caught:
        change_content(path, b"new")
    (copy,) = path.parent.glob(".craze-*")
    assert (str(copy) in str(caught.value), copy.read_bytes()) == (True, b"old content")
