"""Scratch git repositories, and a way to compare two states of a folder byte for byte."""

import os
import subprocess
from pathlib import Path

_AUTHOR = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")


def git(folder, *words):
    done = subprocess.run(["git", *_AUTHOR, *map(str, words)], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def write(folder, files):
    """Text or bytes for each name. None deletes the file."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", "A change")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main", "--template=")
    if files:
        commit(folder, files)
    return folder


def contents(folder, *, with_git=False):
    """Each file's bytes and executable bit, and each link's target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if with_git or name != ".git"]
        for path in (Path(parent, name) for name in files + folders):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = os.readlink(path)  # noqa: PTH115
            elif path.is_file() and (with_git or path.name != ".git"):
                found[name] = path.read_bytes(), path.stat().st_mode & 0o100
    return found
