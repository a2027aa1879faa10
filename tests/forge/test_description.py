import base64
import re

import pytest

from craze.client.fork_prompt import asked_in, fork_prompt
from craze.forge.clone_remotes import parse_remote
from craze.forge.description import (
    JOINER,
    PublicText,
    WorkAccount,
    new_description,
    sections_of,
    updated_description,
)
from craze.forge.secret_scan import SecretScanner
from craze.workspace.diffs.patch import FileDiff
from protocol.control.results import CheckReport
from protocol.control.snapshot import Entry

KEY = "sk-1234567890abcdef"
PUBLIC = PublicText(SecretScanner.of({KEY}), {"/home/me/work": ".", "/home/me": "~"})


def file(path, added=1):
    states = dict.fromkeys(["old_mode", "new_mode", "old_blob", "new_blob"], "")
    counts = {"added": added, "removed": 0, "is_binary": False}
    return FileDiff(path=path, old_path=path, status="added", hunks=(), **counts, **states)


def described(**facts):
    return sections_of(WorkAccount(**facts), PUBLIC)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Ask @ann, *@team/all*, not a@b.c", "> Ask @|ann, *@|team/all*, not a@b.c"),
        ("Fixes #1, closes: o/r#2", "> Fi|xes #|1, clo|ses: o/r#|2"),
        ("resolved https://x/o/r/pull/3 GH-4 !5", "> res|olved https://x/o/r/pull/3 GH-|4 !|5"),
        ("## 1. It fixes the loop & a < b", "> ## 1. It fixes the loop & a < b"),
        ("&#64;ann <img src=x> ![](http://x)", "> &|#|64;ann <|img src=x> !|[](http://x)"),
        ("<!-- /craze:asked -->", "> <|!-- /craze:asked -->"),
        ("Run\n```sh\nnpm i @a/b\n```\n@ann", "> Run\n\n```sh\nnpm i @a/b\n```\n\n> @|ann"),
        ("```\nfix #1 ````\n```", "`````\nfi|x #1 ````\n`````"),
        ("```\nnever closed @ann", "> ```\n> never closed @|ann"),
        (
            f"\x1b[31m{KEY} /home/me/work/a /home/me/.ssh /home/men",
            "> [secret] ./a ~/.ssh /home/men",
        ),
        (
            base64.b64encode(KEY.encode()).decode(),
            "> **This text is withheld**: it holds a credential.",
        ),
    ],
)
def test_text_stays_text(text, shown):
    assert PUBLIC.quoted(text, 1000).replace(JOINER, "|") == shown


def test_an_update_rewrites_only_what_nobody_has_edited():
    first = described(asked="Do it", replies=["Done"], files=[file("a")])
    present = new_description(first)
    assert updated_description(present.replace("\n", "\r\n"), first).count("\r") == present.count(
        "\n"
    )
    without_check = re.sub(r"(?s)<!-- craze:check.*", "Tested by hand.", present)
    edited = f"Closes #7\n{without_check}".replace("> Done", "Mine").replace("\n", "\r\n")
    later = described(
        asked="Do it",
        replies=["Again"],
        files=[file("a"), file("b", 2)],
        check=CheckReport("t", True, 1),
    )
    updated = updated_description(edited, later)
    assert updated.startswith("Closes #7\r\n")
    assert updated.endswith("Tested by hand.")
    assert ("Mine" in updated, "Again" in updated, "passed" in updated) == (True, False, False)
    assert "2 files changed, +3 -0\n\n```\n+1 -0       a (added)\n+2 -0       b (added)" in updated
    assert updated_description("A person's own", later) == "A person's own"


def test_a_description_fits_a_forge_and_says_what_it_leaves_out():
    sections = described(
        asked="@a\n" * 50_000,
        replies=[f"{n}\n" + "x\n" * 50_000 for n in range(9)],
        files=[file(f"{n}" + "p" * 90) for n in range(3000)],
        check=CheckReport("make", False, 3, 2),
        is_check_stale=True,
    )
    assert len(new_description(sections)) < 65_536
    assert re.search(r"3,?000 files changed.*and 2,\d+ more", sections["files"], re.DOTALL)
    assert "**did not pass** (exit status 2), but the files have changed since" in sections["check"]


def test_a_fork_asked_for_its_first_request_and_its_task():
    entries = [
        Entry("e", kind="user", text="Add\n\nlogin"),
        Entry("e", kind="assistant", text="Added"),
    ]
    assert asked_in(fork_prompt(entries, "")) == "Add\n\nlogin"
    again = [Entry("e", kind="user", text=fork_prompt(entries, "Test it"))]
    assert asked_in(fork_prompt(again, "Ship it")).startswith("Add\n\nlogin\n\nShip it")


@pytest.mark.parametrize(
    ("url", "server"),
    [
        ("https://me:secret@github.com/team/app.git", "https://github.com"),
        ("git@github.com:team/app", "https://github.com"),
        ("ssh://git@ssh.github.com:443/team/app.git", "https://github.com"),
        ("ssh://git@git.example.com:2222/team/app.git/", "https://git.example.com"),
        ("git@git.example.com:/team/app.git", "https://git.example.com"),
        ("https://example.com:8443/gitea/team/app", "https://example.com:8443/gitea"),
        ("http://127.0.0.1:3000/team/app.git", "http://127.0.0.1:3000"),
        ("/srv/team/app.git", None),
        ("file:///srv/team/app.git", None),
        ("https://example.com/app.git", None),
    ],
)
def test_a_remote_names_its_forge(url, server):
    remote = parse_remote("origin", url)
    assert (remote and (remote.server, remote.repository)) == (server and (server, "team/app"))
