"""The Seatbelt profile, judged by a model of how Seatbelt picks a rule. No Mac is involved."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from craze.store.attachments import save_attachment
from craze.workspace.sandbox.confinement import Sandbox
from craze.workspace.sandbox.policy_builder import build_policy
from craze.workspace.sandbox.private_folders import PrivateFolders
from craze.workspace.sandbox.seatbelt import Seatbelt
from craze.workspace.sandbox.storage import make_scratch
from craze.workspace.worktrees.creation import create_worktree
from tests.support.repository import write
from tests.workspace.sandbox.conftest import request_for

RULE = re.compile(r'\((allow|deny) (file[^(]*) \((subpath|literal) \(param "(\w+)"\)\)\)')


class Mac:
    def __init__(self, request):
        policy = build_policy(replace(request, platform="darwin"))
        folders = PrivateFolders(policy, make_scratch())
        folders.fill()
        backend = Seatbelt(folders)
        self.sandbox = Sandbox(request, folders, backend)
        *words, self.profile = backend.command(folders)
        self.variables = backend.variables(folders)
        self._paths = dict(word.split("=", 1) for word in words if "=" in word)

    def allows(self, operation, path):
        """The last match for the exact operation decides, and only then one for its family."""
        family = operation.rpartition("-")[0] + "*"
        for wanted in (operation, family):
            for verb, operations, kind, name in reversed(RULE.findall(self.profile)):
                root = Path(self._paths[name])
                is_covered = path == root or (kind == "subpath" and root in path.parents)
                if wanted in operations.split() and is_covered:
                    return verb == "allow"
        return True


@pytest.fixture
async def workspace(project):
    return (await create_worktree(str(project), "s1"))[1]


async def test_a_worktree_in_a_hidden_folder_can_be_read_and_committed_in(home, project, workspace):
    mac, git = Mac(request_for(workspace)), project / ".git"
    wanted = {
        ("file-read-data", workspace / "a"): True,
        ("file-write-data", workspace / "a"): True,
        ("file-read-data", home / ".craze/sessions.jsonl"): False,
        ("file-read-data", home / "other/.env"): False,
        ("file-read-data", git / "config"): True,
        ("file-write-data", git / "config"): False,
        ("file-write-create", git / "refs/heads/craze/s1.lock"): True,
        ("file-write-create", git / "refs/heads/main.lock"): False,
        ("file-write-create", git / "objects/ab/cd"): True,
        ("file-write-unlink", git / "objects/ab/cd"): False,
        ("file-write-data", git / "worktrees/s1/commondir"): False,
    }
    assert {question: mac.allows(*question) for question in wanted} == wanted


def test_home_leads_to_a_private_folder_with_links_to_what_is_let_in(home, project):
    write(home, {".codex/auth.json": "login", ".codex/config.toml": "", ".npmrc": ""})
    mac = Mac(request_for(project, "codex"))
    seen = Path(mac.variables["HOME"])
    assert (seen / ".codex/auth.json").read_text() == "login"
    assert not (seen / ".npmrc").exists()
    names = (".cache/pip", ".codex/log", ".codex/auth.json", ".codex/config.toml")
    writable = [mac.allows("file-write-data", (seen / name).resolve()) for name in names]
    assert writable == [True, True, True, False]


def test_only_the_pastes_of_its_own_prompts_can_be_read(project):
    ours, theirs = save_attachment(b"ours", ".txt"), save_attachment(b"theirs", ".txt")
    (request := request_for(project)).attachments.mkdir(parents=True)
    mac = Mac(request)
    seen = Path(mac.sandbox.let_in_attachments(f"see {ours}").removeprefix("see "))
    assert list(seen.parent.iterdir()) == [seen]
    assert seen.read_bytes() == b"ours"
    asked = (seen, theirs, theirs.parent)
    assert [mac.allows("file-read-data", path) for path in asked] == [True, False, False]
    assert not mac.allows("file-write-data", seen)
    assert mac.sandbox.policy.judge_path(theirs, "read").outcome == "denied"


def test_no_path_is_part_of_the_profile_and_only_the_proxy_can_be_dialled(home):
    (odd := home / 'a") (allow default').mkdir()
    profile = Mac(request_for(odd)).profile
    assert str(home) not in profile
    assert re.fullmatch(r'\(remote ip "localhost:\d+"\)\)', *re.findall(r"outbound (.*)", profile))
