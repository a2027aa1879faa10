import os
import time

import pytest

from craze.errors import Failure
from craze.store.attachments import attachments_dir, save_attachment, sweep_attachments


def aged(data, days):
    path, then = save_attachment(data, ".png"), time.time() - days * 86400
    os.utime(path, (then, then))
    return path


def test_a_file_is_private_and_named_by_its_content():
    path = save_attachment(b"abc", ".png")
    assert (path.name, path.stat().st_mode & 0o777) == ("ba7816bf8f01cfea.png", 0o600)
    attachments_dir().chmod(0o755)
    with pytest.raises(Failure, match="must be 0700"):
        save_attachment(b"abc", ".png")


def test_the_sweep_takes_the_expired_and_then_the_oldest():
    _expired, older, newer = aged(b"1", 8), aged(b"22", 2), aged(b"33", 1)
    sweep_attachments()
    assert set(attachments_dir().iterdir()) == {older, newer}
    sweep_attachments(kept_bytes=3)
    assert list(attachments_dir().iterdir()) == [newer]
