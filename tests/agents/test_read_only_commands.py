"""The commands that a session may run when it may change nothing."""

import pytest

from craze.agents.read_only_commands import only_reads_workspace

READING = [
    "ls && echo --- && pwd",
    "cat inside.txt | head -n 5",
    "git log --oneline HEAD~3..HEAD && git status --short",
    "git diff main...HEAD -- src/",
    "grep -rn 'a|b; rm f' --include=*.py . 2>/dev/null",
    r'rg -n "def \w+\(" src/*.py 2>&1 | wc -l',
    "grep /no/such/route/ inside.txt",
    "find . -name '*.py' -type f",
    "sed -n 10,20p inside.txt",
]
OTHER = [
    *("", "rm f", "touch f", "craze new hi", "./ls", "ls; rm f", "ls && rm f", "ls | tee f"),
    *("ls\nrm f", "ls & rm f", "cat f > g", "cat f>g", "ls 2>f", "ls 2>/dev/null/../f", "ls '"),
    *("cat $(rm f)", "cat `rm f`", 'cat "$(rm f)"', "cat <(rm f)", r'cat "\"" ; rm f "', "ls *"),
    *("find . -delete", "find . '-exec' rm f ';'", "find . -fprint f", "rg --pre=rm x"),
    *("git branch new", "git -c core.pager=rm log", "git diff --output=f", "git grep -nOrm x"),
    *("sed -i s/a/b/ f", "sed -n 1wf g", "sed -n 1p -i f", "PAGER=rm git log"),
    *("cat ../outside.txt", "cat link", "cat ~/.netrc", "cat ../*", "grep --file=link x"),
    "ls " + "a " * 5000,
]


@pytest.mark.parametrize("command", READING + OTHER, ids=lambda command: command[:40])
def test_only_plain_reading_of_the_workspace_counts(tmp_path, command):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "inside.txt").touch()
    (tmp_path / "outside.txt").touch()
    (workspace / "link").symlink_to("../outside.txt")
    assert only_reads_workspace(command, workspace) == (command in READING)
