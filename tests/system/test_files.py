import errno
import os

import pytest

from craze.system.files import decode_text, encode_like, os_error_text, read_bytes, replace_file


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", f"utf-{e}") for e in ("8", "16-le", "16-be"))],
)
def test_text_reads_clean_and_is_written_back_as_it_came(mark, encoding, newline):
    saved = f"{mark}é{newline}🙂{newline}".encode(encoding)
    assert decode_text(saved) == "é\n🙂\n"
    assert encode_like(saved, "é\n🙂\n") == saved


def test_a_failed_replace_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    replace_file(path, b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space") as caught:
        replace_file(path, b"new")
    assert os_error_text(caught.value) == "no space left on device"
    assert list(tmp_path.iterdir()) == [path]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"old", 0o600)


def test_a_large_file_or_a_pipe_is_refused_at_once(tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    os.mkfifo(tmp_path / "pipe")
    assert read_bytes(tmp_path / "file", 5) == b"12345"
    with pytest.raises(OSError, match="larger than 4 bytes"):
        read_bytes(tmp_path / "file", 4)
    with pytest.raises(OSError, match="not a regular file"):
        read_bytes(tmp_path / "pipe")
