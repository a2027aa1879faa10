"""What makes a worktree able to run: submodules, filters, ignored files, ports and teardown."""

import json
import os
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from craze.errors import Failure
from craze.store.paths import craze_dir
from craze.workspace.cleanup import purge_workspace
from craze.workspace.repository import find_repository
from craze.workspace.worktrees.creation import create_worktree, update_submodules
from craze.workspace.worktrees.names import suggested_name
from craze.workspace.worktrees.ports import free_block, port_variables_at, prepare_for_session
from craze.workspace.worktrees.record import save_record, worktree_of
from craze.workspace.worktrees.removal import WorkAtRisk
from craze.workspace.worktrees.repair import repair_worktrees
from craze.workspace.worktrees.status import read_status
from craze.workspace.worktrees.unsaved_work import work_at_risk
from tests.support.repository import commit, contents, git, repository, write

FILE_URLS = ("-c", "protocol.file.allow=always")
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "shop", {"a": "a\n", ".gitignore": ".env*\n*.log\nlocal/\n"})


@pytest.fixture
def with_submodules(root, tmp_path):
    """`lib` has a submodule of its own and a commit that was never pushed. Its remotes are gone."""
    inner = repository(tmp_path / "remotes/inner", {"deep": "deep\n"})
    lib = repository(tmp_path / "remotes/lib", {"code": "1\n", ".gitignore": "*.log\n"})
    git(lib, *FILE_URLS, "submodule", "add", inner, "inner")
    commit(lib, {})
    git(root, *FILE_URLS, "submodule", "add", lib, "vendor/lib")
    git(root, *FILE_URLS, "submodule", "update", "--init", "--recursive")
    git(root / "vendor/lib", "switch", "--detach")
    commit(root / "vendor/lib", {"code": "2\n"})
    commit(root, {})
    shutil.rmtree(tmp_path / "remotes")
    return root


def configure(text):
    write(craze_dir(), {"config.toml": f"[worktree]\n{text}\n"})


async def test_submodules_come_from_the_local_copy_and_follow_a_merge_and_a_move(with_submodules):
    root, settings = with_submodules, git(with_submodules, "config", "--list", "--local")
    worktree, path = await create_worktree(str(root), "s1")
    assert (path / "vendor/lib/code").read_text() == "2\n"
    assert (path / "vendor/lib/inner/deep").read_text() == "deep\n"
    assert git(path / "vendor/lib", "config", "remote.origin.url").endswith("remotes/lib")
    assert git(root, "config", "--list", "--local") == settings

    commit(root / "vendor/lib", {"code": "3\n"})
    commit(root, {})
    git(path, "merge", "main")
    await update_submodules(worktree)
    assert (path / "vendor/lib/code").read_text() == "3\n"

    await repair_worktrees(find_repository(root.rename(root.with_name("store"))))
    assert git(path, "status", "--short") == ""
    await purge_workspace("s1")
    assert not path.exists()


@pytest.mark.parametrize("work", ["edit", "commit", "ignored"])
async def test_work_in_a_submodule_is_removed_only_by_force(with_submodules, work):
    worktree, path = await create_worktree(str(with_submodules), "s1")
    if work == "commit":  # The outer commit is merged, but the one that it points at is only here.
        commit(path / "vendor/lib", {"code": "mine\n"})
        commit(path, {})
        git(with_submodules, "merge", worktree.branch)
    else:
        write(path / "vendor/lib", {"inner/deep" if work == "edit" else "result.log": "mine\n"})
    with pytest.raises(WorkAtRisk, match="vendor/lib"):
        await purge_workspace("s1")


async def test_a_submodules_name_cannot_lead_to_another_repository(root, tmp_path):
    secret = repository(tmp_path / "secret", {"key": "hidden\n"})
    write(root, {".gitmodules": '[submodule "../../../secret/.git"]\npath = in\nurl = x\n'})
    (root / ".git/modules").mkdir()
    git(root, "add", ".gitmodules")
    git(root, "update-index", "--add", "--cacheinfo", "160000", git(secret, "rev-parse", "@"), "in")
    git(root, "commit", "-m", "Plant")
    _, path = await create_worktree(str(root), "s1")
    assert list((path / "in").iterdir()) == []


async def test_a_global_filter_runs_no_script_of_a_submodule_or_a_checkout(with_submodules, home):
    worktree, path = await create_worktree(str(with_submodules), "s1")
    git(path, "config", "--global", "filter.strip.clean", "sh strip.sh")
    for folder in (path / "vendor/lib", with_submodules):
        write(folder, {".gitattributes": "* filter=strip\n", "strip.sh": f"touch {home}/ran; cat"})
        os.utime(folder / ".gitmodules", (1, 1))  # git must read it again.
    assert "submodule" in await work_at_risk(worktree)
    assert (await read_status(with_submodules)).dirty
    assert not (home / "ran").exists()


async def test_a_filter_finds_its_key_and_its_failure_is_told_in_its_own_words(root):
    command = 'cat "$(git rev-parse --git-dir)/vault/key" >/dev/null && tr a-z n-za-m'
    for name, value in (("clean", command), ("smudge", command), ("required", "true")):
        git(root, "config", f"filter.vault.{name}", value)
    write(root, {".git/vault/key": "k"})
    commit(root, {".gitattributes": "secret filter=vault\n", "secret": "plain\n"})
    _, path = await create_worktree(str(root), "s1")
    assert (path / "secret").read_text() == "plain\n"
    (path / "secret").touch()
    assert git(path, "status", "--short") == ""
    (path / "secret").touch()
    await purge_workspace("s1")

    (root / ".git/vault/key").unlink()
    with pytest.raises(Failure, match=r"vault/key: No such file.*smudge filter vault failed"):
        await create_worktree(str(root), "s2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_included_files_are_copied_if_they_stay_ignored(root, tmp_path, encoding):
    patterns = ".env*\r\n\r\n# A comment\r\n!.env.prod\r\nlocal/\r\nnotes\r\nlater\r\na\r\n"
    (root / ".worktreeinclude").write_bytes(patterns.encode(encoding))
    names = ".env", ".env.prod", "local/db/x", "notes", "other.log", "later", "a"
    write(root, {**dict.fromkeys(names, "mine"), ".gitignore": ".env*\n*.log\nlocal/\nlater\n"})
    write(tmp_path, {"shared": "linked"})
    (root / ".env.link").symlink_to("../shared")
    _, path = await create_worktree(str(root), "s1")
    assert set(contents(path)) == {"a", ".gitignore", ".env", ".env.link", "local/db/x"}
    assert ((path / "a").read_text(), (path / ".env.link").read_text()) == ("a\n", "linked")
    await purge_workspace("s1")
    _, path = await create_worktree(str(root), "s2", with_included=False)
    assert set(contents(path)) == {"a", ".gitignore"}


async def test_a_folder_that_ignores_itself_is_included(root):
    files = {".venv/.gitignore": "# Made by a tool\n*\n", ".venv/bin/tool": ""}
    write(root, {**files, ".worktreeinclude": ".venv\n"})
    _, path = await create_worktree(str(root), "s1")
    assert (set(contents(path)) >= set(files), git(path, "status", "-s")) == (True, "")


async def test_ports_avoid_other_worktrees_and_listeners_and_an_old_record_gets_some(root):
    worktree, path = await create_worktree(str(root), "s1")
    assert port_variables_at(path / "src") == {"CRAZE_PORT": str(worktree.port)}
    assert port_variables_at(root) == {}
    with socket.create_server(("127.0.0.1", (following := free_block(worktree.path)) + 9)):
        assert len({worktree.port, following, free_block(worktree.path)}) == 3
    save_record(replace(worktree, port=0))
    await prepare_for_session(str(path), is_sandboxed=True)
    await prepare_for_session(str(path), is_sandboxed=False)
    assert worktree_of("s1").port
    assert worktree_of("s1").sandboxed


async def test_a_failed_teardown_keeps_the_worktree_unless_forced(root):
    _, path = await create_worktree(str(root), "s1")
    configure("teardown = 'echo still up; exit 4'")
    with pytest.raises(Failure, match="teardown command failed with exit status 4: still up; "):
        await purge_workspace("s1")
    assert path.exists()
    await purge_workspace("s1", force=True)
    assert not path.exists()


@needs_sandbox
async def test_teardown_runs_a_sandboxed_agents_files_only_in_a_sandbox(root):
    _, path = await create_worktree(str(root), "s1")
    await prepare_for_session(str(path), is_sandboxed=True)
    configure("""teardown = 'touch "$CRAZE_SOURCE/escaped"; echo "in $CRAZE_SANDBOXED"; false'""")
    with pytest.raises(Failure, match="in 1"):
        await purge_workspace("s1")
    assert not (root / "escaped").exists()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Please fix the flaky test in cart.py, now", "fix-flaky-test-cart-py"),
        ("Répare l’été: café", "repare-cafe"),
        ("use sk-ant-api03-AbC123xyz987 at me@example.org", "use"),
        ("\n# Port to v2\nand more", "port-v2"),
        ("internationalise authentication configuration", "internationalise-authentication"),
        ("修复测试", ""),
        ("../../x.lock --force", ""),
    ],
)
def test_a_name_is_made_of_plain_words(text, name):
    assert suggested_name(text) == name


@pytest.mark.long
def test_a_session_gets_a_readable_name_and_its_port_everywhere(world):
    repository(world.workspace, {"a": "a\n"})
    note = 'echo "$CRAZE_PORT" >> ~/ports'
    world.config(f"provider = 'demo'\n[worktree]\nsetup = '{note}'\nteardown = '{note}'\n")
    task = f"Count the ports\nsh {note}"
    words = ("craze", "new", "--json", "--worktree")
    done = world.run(*words, "--wait", "--check", note, task, env={"CRAZE_PORT": "1"})
    result = json.loads(done.stdout)
    assert result["branch"] == "craze/count-ports"
    port = worktree_of(result["session"]).port
    second = json.loads(world.run(*words, "Count the ports").stdout)
    assert Path(second["session"]["host"]["workspace"]).name == "count-ports-2"
    assert world.run("craze", "purge", "count-ports").returncode == 0
    *first_three, other, last = (world.home / "ports").read_text().split()
    assert [*first_three, last] == [str(port)] * 4
    assert other != str(port)

    said = world.run("craze", "new", "--wait", "--worktree", "refactor").stderr
    assert "refactor was taken as the worktree's name, and not as the prompt" in said
