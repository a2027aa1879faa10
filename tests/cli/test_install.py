"""craze as its users get it: installed away from the checkout, and run in their repositories."""

import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.repository import contents

CHECKOUT = Path(__file__).parents[2]
SHIPPED = ("actors", "craze", "protocol", "pyproject.toml", "README.md")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--no-cache-dir")


def check(world, *command, **options):
    done = world.run(*command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def copy_of_the_source(world):
    source = world.root / "source"
    source.mkdir()
    for name in SHIPPED:
        if (CHECKOUT / name).is_dir():
            shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("*.pyc"))
        else:
            shutil.copy(CHECKOUT / name, source)
    return source


def wheel(world, source):
    check(world, sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    return next(source.glob("dist/*.whl"))


def git_url(world, source):
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "Add craze")):
        check(world, "git", *words, cwd=source)
    return f"git+{source.as_uri()}"


def scratch_environment(world):
    """It sees our dependencies. Their `.pth` files, which lead to the checkout, are not read."""
    root = world.root / "venv"
    venv.create(root, symlinks=True)
    [packages] = root.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return root


@pytest.mark.parametrize("package", [wheel, git_url])
@pytest.mark.long
def test_an_installed_craze_imports_nothing_from_the_workspace(world, package):
    root, wanted = scratch_environment(world), package(world, copy_of_the_source(world))
    python, craze = root / "bin/python", root / "bin/craze"
    check(world, python, "-m", "pip", "install", "--ignore-installed", *OFFLINE, wanted)
    where = (
        "import actors, craze, protocol; print(actors.__file__, craze.__file__, protocol.__file__)"
    )
    assert all(path.startswith(str(root)) for path in check(world, python, "-c", where).split())

    [installed] = root.glob("lib/*/site-packages/craze/web")
    for folder in ("static", "templates"):
        assert contents(installed / folder) == contents(CHECKOUT / "craze/web" / folder)

    for name in ("protocol/__init__.py", "craze/__init__.py", "actors.py", "trio.py", "json.py"):
        (world.workspace / name).parent.mkdir(exist_ok=True)
        (world.workspace / name).write_text("raise SystemExit('the workspace was imported')")
    assert "scripted" in check(world, craze, "prompt", "--provider", "demo", "hi")
