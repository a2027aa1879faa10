"""Mounts that only this process and its children can see."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cache

import pytest

_CLONE_NEWNS = 0x20000


@contextmanager
def mounted(path, *arguments):
    _enter_own_namespace()
    done = subprocess.run(["mount", *map(str, arguments), path], capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"cannot mount here: {done.stderr.strip()}")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def read_only(path):
    """Files that are already open stay writable."""
    return mounted(path, "--rbind", "-o", "ro", path)


@contextmanager
def filled(folder):
    ballast = folder / "ballast"
    assert os.path.ismount(folder), "only a disk of the test's own may be filled"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(1 << 20))
    assert os.statvfs(folder).f_bavail == 0
    try:
        yield
    finally:
        ballast.unlink()


@cache
def _enter_own_namespace():
    if sys.platform != "linux":
        pytest.skip("needs Linux's mount namespaces")
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):
        pytest.skip(f"needs a mount namespace, so root: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
