"""What a command does when nobody reads its output any more."""

import json
import os
import subprocess

import pytest

from craze.cli.command_table import COMMANDS, LISTINGS, VERDICTS
from tests.support.repository import repository


def test_only_commands_are_listed():
    assert {*LISTINGS, *VERDICTS} <= COMMANDS.keys()


@pytest.mark.long
def test_a_listing_ends_quietly_and_work_does_not(world):
    repository(world.workspace, {"a": "one\n"})
    task = "--provider=demo", "--worktree", "--wait", "--json", "sh echo two > a"
    session = json.loads(world.run("craze", "new", *task).stdout)["session"]
    expected = {
        f"logs {session}": (0, ""),
        f"logs {session} --follow --json": (0, ""),
        f"diff {session}": (0, ""),
        f"info {session}": (0, ""),
        "ps": (0, ""),
        "search two": (0, ""),
        "providers": (0, ""),
        "--help": (0, ""),
        "--version": (0, ""),
        "land --help": (0, ""),
        "help": (0, ""),
        "completion bash": (0, ""),
        f"result {session}": (141, ""),
        f"wait {session}": (1, "craze wait: its reader went away (stdout closed)\n"),
    }

    def unread(words):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer) as stdout:
            done = subprocess.run(
                ["craze", *words.split()],
                env=world.env,
                cwd=world.workspace,
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
                timeout=60,
                check=False,
            )
        return done.returncode, done.stderr

    assert {words: unread(words) for words in expected} == expected
