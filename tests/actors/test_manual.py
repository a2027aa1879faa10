import re
from pathlib import Path

import actors
from tests.support.scheduling import run_seeded

MANUAL = (Path(__file__).parents[2] / "docs/actors.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_example_prints_what_the_manual_says(capsys):
    example = {"__name__": __name__}
    exec(block("python"), example)
    run_seeded(0, example["main"])
    assert capsys.readouterr().out == block("text")


def test_the_manual_names_the_whole_library():
    assert [name for name in actors.__all__ if not re.search(rf"\b{name}\b", MANUAL)] == []
