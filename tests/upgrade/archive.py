"""A sample home as one archive, and unpacked at another path.

A home holds its own path in text, databases, git's files, folder names and hashes. It is moved to
a path of the same length, so that replacing those bytes shifts no offset in any of them.
"""

import hashlib
import io
import json
import os
import tarfile
from pathlib import Path

HOMES = Path(__file__).with_name("homes")
ROOT = Path("/tmp/craze-sample-of-a-home")
REPOSITORIES = ("shop", "project")
NOTES = "sample.json"


def pack(archive, names, replacements):
    """Pack these entries of `ROOT`, without their owner's name or their times."""
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(each for name in names for each in _with_descendants(ROOT / name)):
            entry = tarfile.TarInfo(str(path.relative_to(ROOT)))
            entry.mode, content = path.lstat().st_mode & 0o777, b""
            assert not path.is_symlink(), path
            if path.is_dir():
                entry.type = tarfile.DIRTYPE
            else:
                content = _replaced(path.read_bytes(), replacements)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def new_root():
    """An empty folder that a sample can be unpacked into."""
    root = Path(f"{Path('/tmp').resolve()}/cz{os.urandom(16).hex()}"[: len(str(ROOT))])
    root.mkdir(0o700)
    return root


def unpack(archive, root, forge):
    """Unpack into a `new_root`, for the mock `forge`. Returns the notes of the sample's maker."""
    with tarfile.open(archive) as tar:
        old_url = json.load(tar.extractfile(NOTES))["forge"]["url"]
        moves = zip(_spellings(ROOT, old_url), _spellings(root, forge.url), strict=True)
        replacements = dict(moves)
        for entry in tar:
            path = root / os.fsdecode(_replaced(os.fsencode(entry.name), replacements))
            if entry.isdir():
                for folder in (*reversed(path.parents), path):
                    folder.mkdir(0o700, exist_ok=True)
            else:
                path.write_bytes(_replaced(tar.extractfile(entry).read(), replacements))
            path.chmod(entry.mode)
    return json.loads((root / NOTES).read_text())


def _spellings(root, forge_url):
    """Each form in which craze stores the home's place, or the forge's."""
    stores = [_digest(f"{root}/{name}/.git", 8) for name in REPOSITORIES]
    records = _digest(f"{forge_url}/owner/project", 12)
    return [str(root), str(root).replace("/", "-"), *stores, forge_url, records]


def _digest(text, digits):
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _replaced(data, replacements):
    for old, new in replacements.items():
        assert len(old) == len(new), (old, new)
        data = data.replace(old.encode(), new.encode())
    return data


def _with_descendants(path):
    return [path, *path.rglob("*")]
