"""What the sandbox predicts, held to what bubblewrap does."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from craze.cli.parser import parse
from craze.errors import Failure
from craze.host.files import Files
from craze.store.config import load_config
from craze.store.config_tables import SandboxConfig
from craze.store.paths import cache_dir
from craze.workspace.sandbox import seatbelt
from craze.workspace.sandbox.confinement import open_sandbox
from craze.workspace.sandbox.rules import build_policy
from craze.workspace.worktrees.creation import create_worktree
from protocol.control.workspace import RunCheck
from tests.support.repository import git, repository, write

pytestmark = pytest.mark.usefixtures("bubblewrap")

READ = 'for path; do [ "$(cat "$path")" = original ] && echo allowed || echo denied; done'
WRITE = 'for path; do mkdir -p "${path%/*}"; echo x | tee "$path" >&2; echo $?; done'
CONNECT = """
import socket, sys
for family, address in (socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))), *(
    (socket.AF_UNIX, path) for path in sys.argv[2:]
):
    print("denied" if socket.socket(family).connect_ex(address) else "allowed")
"""
CONFIG = SandboxConfig(read=("~/.aws/config",), write=("~/extra",), hide=("~/diary", "~/extra/no"))
# From the home directory: what may be read, and what may be written.
VERDICTS = {
    "notes": "r",
    "extra/file": "rw",
    "extra/no/file": "",
    "diary": "",
    ".ssh/id_ed25519": "",
    ".netrc": "",
    ".aws/config": "r",
    ".aws/credentials": "",
    ".agent/state": "rw",
    ".agent.json": "rw",
    ".craze/native/providers.toml": "",
    ".craze/checkpoints/file": "",
    ".cache/craze/hosts/file": "",
    "project/.git/objects/file": "rw",
    "project/.git/hooks/pre-commit": "r",
}


@pytest.fixture
def project(home):
    return repository(home / "project", {"a": "one\n"})


def run(sandbox, *argv, cwd="/"):
    confined = sandbox.confine([*map(str, argv)])
    return subprocess.run(confined, cwd=cwd, capture_output=True, text=True)


def sh(sandbox, script, *paths, **options):
    return run(sandbox, "/bin/sh", "-c", script, "sh", *paths, **options)


def what_happens(sandbox, paths):
    """For each path, the outcomes of a read and of a write, in the words of a verdict."""
    reads, writes = (sh(sandbox, script, *paths).stdout.split() for script in (READ, WRITE))
    outcomes = {}
    for path, read, status in zip(paths, reads, writes, strict=True):
        has_landed = path.exists() and path.read_text() == "x\n"
        outcomes[path] = read, "allowed" if has_landed else "denied" if int(status) else "private"
    return outcomes


@pytest.mark.parametrize("in_worktree", [False, True])
async def test_each_prediction_is_what_happens(home, project, runtime_dir, tmp_path, in_worktree):
    workspace = (await create_worktree(str(project), "s1"))[1] if in_worktree else project
    _, neighbour = await create_worktree(str(project), "s2")
    wanted = {home / name: verdict for name, verdict in VERDICTS.items()}
    wanted |= {project / "file": "r" if in_worktree else "rw", workspace / "src/file": "rw"}
    wanted |= {neighbour / "file": "", project / ".git/worktrees/s2/file": "r"}
    wanted |= {runtime_dir / "file": ""}
    cache_dir("hosts")
    for path in (*wanted, tmp_path / "file"):
        write(path.parent, {path.name: "original"})
    for name in ("notes", ".ssh/id_ed25519"):
        (link := workspace / f"to-{Path(name).name}").symlink_to(home / name)
        wanted[link] = VERDICTS[name]
    policy = build_policy(workspace, CONFIG, state=("~/.agent/", "~/.agent.json"))

    happened = what_happens(open_sandbox(policy), [*wanted, tmp_path / "file"])
    assert happened == {
        path: tuple(policy.judge_path(path.resolve(), op).outcome for op in ("read", "write"))
        for path in happened
    }
    for path, verdict in wanted.items():
        assert happened[path] == tuple("allowed" if op in verdict else "denied" for op in "rw"), (
            path
        )


@pytest.mark.parametrize("in_worktree", [False, True])
async def test_an_agent_can_commit_and_cannot_change_what_git_runs(project, in_worktree):
    workspace = (await create_worktree(str(project), "s1"))[1] if in_worktree else project
    git(project, "config", "extensions.worktreeConfig", "true")
    sandbox, settings = open_sandbox(build_policy(workspace, CONFIG)), project / ".git/config"
    before = settings.read_text()
    commit = "echo two > a; git -c user.name=a -c user.email=a@b commit -qam mine"
    assert sh(sandbox, commit, cwd=workspace).returncode == 0
    assert git(workspace, "log", "-1", "--format=%s") == "mine"
    for script in (
        "git config user.name other",
        'mv "$1/config" "$1/old"',
        'mkdir -p "$1/hooks" && touch "$1/hooks/pre-commit"',
        'mv "$1/hooks" "$1/old"',
        'echo /elsewhere > "$1/commondir"',
        'echo "[user]" > "$(git rev-parse --git-dir)/config.worktree"',
        "mv .git old",
    ):
        assert sh(sandbox, script, project / ".git", cwd=workspace).returncode, script
    assert (settings.read_text(), [*project.glob(".git/hooks/*")]) == (before, [])
    assert git(project, "rev-parse", "--show-toplevel") == str(project)
    assert git(project, "status", "--short") == ""


@pytest.mark.parametrize("network", [True, False])
def test_the_network_is_as_predicted_and_crazes_sockets_are_never_there(
    project, runtime_dir, network
):
    policy = build_policy(project, SandboxConfig(network=network))
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server(str(runtime_dir / "host.sock"), family=socket.AF_UNIX) as host,
    ):
        asked = (sys.executable, "-IS", "-c", CONNECT, server.getsockname()[1], host.getsockname())
        outcomes = run(open_sandbox(policy), *asked).stdout.split()
    assert outcomes == [policy.judge_host().outcome, "denied"]
    assert outcomes[0] == ("allowed" if network else "denied")


def test_a_socket_folder_that_is_first_used_later_is_hidden_too(home, project, monkeypatch):
    monkeypatch.setenv("CRAZE_RUNTIME_DIR", str(home / "sockets"))
    look = 'echo in; read go; ls "$CRAZE_RUNTIME_DIR" && echo listed'
    confined = open_sandbox(build_policy(project, CONFIG)).confine(["/bin/sh", "-c", look])
    with subprocess.Popen(confined, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline() == b"in\n"
        write(home, {"sockets/hub.sock": ""})
        assert agent.communicate(b"\n")[0] == b"listed\n"


def test_a_sandbox_keeps_a_tmp_of_its_own_and_a_killed_ones_is_removed(project):
    write(cache_dir("scratch"), {"killed.lock": "", "killed/file": "x"})
    first, second = (open_sandbox(build_policy(project, CONFIG)) for _ in range(2))
    sh(first, "echo kept > /tmp/file")
    assert [sh(each, "cat /tmp/file").stdout for each in (first, second)] == ["kept\n", ""]
    assert [*cache_dir("scratch").glob("killed*")] == []


async def test_a_check_is_confined_and_gets_no_key(home, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-not-for-the-check")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "agent.sock"))
    files = Files(project, sandbox=open_sandbox(build_policy(project, CONFIG)))
    look = "touch inside ~/outside; env; cat /proc/1/environ"
    ran = await files.serve(RunCheck(f"({look}) | grep -ac -e sk-not-for -e agent.sock"))
    assert ran.output.splitlines()[-1] == "0"
    assert ((project / "inside").exists(), (home / "outside").exists()) == (True, False)


@pytest.mark.parametrize(
    ("toml", "where", "line"),
    [
        ("[sandbox]\nnetwrok = false", "project", "netwrok is not a setting"),
        ("[sandbox]\nenabled = tru", "project", "the sandbox cannot be set up: .*config.toml"),
        ("[sandbox]\nwrite = ['relative']", "project", "write"),
        ("[sandbox]\nread = ['~/.craze/native']", "project", "cannot open .*: it is craze's own"),
        ("[sandbox]\nhide = ['~/project']", "project", "keep the agent out of its workspace"),
        ("", ".", "whose workspace holds your home directory"),
    ],
)
def test_a_policy_that_cannot_hold_is_refused(home, project, toml, where, line):
    write(home, {".craze/config.toml": toml})
    with pytest.raises(Failure, match=line):
        build_policy(home / where, load_config().sandbox)


def test_without_a_working_bubblewrap_no_agent_starts(desk, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        with pytest.raises(Failure, match="bubblewrap is not installed"):
            open_sandbox(build_policy(project, CONFIG))
    desk.world.program("bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    desk.configure(settings="[sandbox]\nenabled = true")
    done = desk.world.run("craze", "new", "--wait", "--worktree", "w", "sh touch ran")
    assert (done.returncode, desk.prompts) == (1, [])
    assert done.stderr == "craze new: the sandbox cannot be set up: bwrap: No permissions\n"
    desk.world.wait_for_no_processes("serve")
    assert git(desk.world.workspace, "branch") == "* main"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("--path a --op write", "allowed: write {home}/project/a: {home}/project is writable"),
        ("--path ~/.ssh/key --op read", "denied: read {home}/.ssh/key: {home}/.ssh is hidden"),
        ("--path /tmp/x --op write", "private: write /tmp/x: /tmp is the sandbox's own"),
        ("--host example.invalid", "denied: connect to example.invalid: the network is off"),
    ],
)
def test_explain(home, project, monkeypatch, capsys, question, answer):
    write(home, {".craze/config.toml": "[sandbox]\nenabled = true\nnetwork = false"})
    monkeypatch.chdir(project)
    parse(["sandbox", "explain", "--provider", "demo", *question.split()])[0]()
    assert capsys.readouterr().out.startswith(answer.format(home=home))


def test_watch_says_that_nothing_is_recorded():
    with pytest.raises(Failure, match="bubblewrap records no denials"):
        parse(["sandbox", "watch"])[0]()


def test_a_seatbelt_profile_ends_with_the_longest_path_and_quotes_none(home):
    (odd := home / 'a") (allow default').mkdir()
    policy = build_policy(odd, SandboxConfig(network=False, hide=(f"{odd}/x",)), platform="darwin")
    *words, profile = seatbelt.arguments(policy, Path(os.devnull))
    names = {word.partition("=")[2]: word.partition("=")[0] for word in words}
    allow = f'(allow file-read* file-write* (subpath (param "{names[str(odd)]}")))'
    assert profile.index(allow) < profile.index(f'(param "{names[f"{odd}/x"]}")')
    assert (str(home) in profile, "network-outbound" in profile) == (False, False)
