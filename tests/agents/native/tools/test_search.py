import shutil

import pytest
import trio

from craze.agents.native.tools import search
from tests.agents.native.scripted import call

FILES = {
    ".github/workflows/ci.yml": "",
    ".gitignore": "*.log\nbuild/\n",
    ".hidden.py": "needle\n",
    "a.py": "hay\r\nneedle: one\r\n",
    "blob.bin": "\0needle\n",
    "build/made.py": "needle\n",
    "run.log": "needle\n",
    "src/.gitignore": "!kept.log\n",
    "src/b.js": "Needle\nneedle\n",
    "src/deep/c.py": "-needle\n",
    "src/kept.log": "needle\n",
    "src/lost.log": "needle\n",
}


@pytest.fixture(params=["ripgrep", "no ripgrep"], autouse=True)
def _either_search(request, monkeypatch):
    if request.param == "no ripgrep":
        monkeypatch.setenv("PATH", "/nonexistent")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")


@pytest.fixture
def tree(native_home):
    for name, content in FILES.items():
        native_home.write(name, content)


@pytest.mark.usefixtures("tree")
async def test_glob(session):
    expected = {
        "*.py": ".hidden.py\na.py\nsrc/deep/c.py",
        "src/*.{js,log}": "src/b.js\nsrc/kept.log",
        ".github/workflows/*.yml": ".github/workflows/ci.yml",
        "**/*": ".github/workflows/ci.yml\n.gitignore\n.hidden.py\n"
        "a.py\nblob.bin\nsrc/.gitignore\nsrc/b.js\nsrc/deep/c.py\nsrc/kept.log",
        "*.rs": "No files match.",
    }
    results = await session.use(*(call("glob", pattern=pattern) for pattern in expected))
    assert [result.text for result in results] == list(expected.values())


@pytest.mark.usefixtures("tree")
async def test_grep(native_home, session):
    native_home.write(".git/HEAD", "needle\n")
    python, below, one_file, dashed, broken, missing = await session.use(
        call("grep", pattern="needle(: one)?$", include="*.py"),
        call("grep", pattern="(?i)^needle", path="src"),
        call("grep", pattern="hay", path="a.py"),
        call("grep", pattern="-needle|^.needle"),
        call("grep", pattern="(open"),
        call("grep", pattern="x", path="nowhere"),
    )
    assert python.text.split("\n")[::2] == [".hidden.py:", "a.py:", "src/deep/c.py:"]
    assert below.text == "src/b.js:\n  1: Needle\n  2: needle\nsrc/kept.log:\n  1: needle"
    assert one_file.text == "a.py:\n  1: hay"
    assert dashed.text == "src/deep/c.py:\n  1: -needle"
    assert (broken.is_error, "regex parse error" in broken.text) == (True, True)
    assert "does not exist" in missing.text


async def test_a_search_stops_at_100_results(native_home, session):
    native_home.write("many", "needle\n" * 50_000)
    result = await session.tool("grep", pattern="needle")
    assert result.text.count("needle") == 100
    assert "Only the first 100" in result.text


async def test_a_search_does_not_show_the_file_of_keys(native_home, session):
    result = await session.tool(
        "grep", pattern="^version", path=str(native_home.native_dir), include="*.toml"
    )
    assert result.text == f"{native_home.native_dir}/models.toml:\n  2: version = 1"


async def test_a_search_that_takes_too_long_is_stopped(
    native_home, session, world, monkeypatch, mock_clock
):
    fifo = world.fifo()
    world.program(
        "rg", f"#!/bin/sh\nread line < {fifo}\nexec {shutil.which('sleep', path='/bin')} 600"
    )
    monkeypatch.setenv("PATH", str(world.bin))
    await session.begin("go", call("grep", pattern="x"), "done")
    await trio.to_thread.run_sync(world.release, fifo)
    mock_clock.jump(search.SECONDS)
    mock_clock.rate = 1
    await session.ended()
    assert "stopped after 20 s" in session.results[0].text
