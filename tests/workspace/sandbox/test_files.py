"""What the sandbox predicts of files and variables, held to what bubblewrap does."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from craze.agents.provider_table import KNOWN
from craze.agents.providers import find_provider
from craze.agents.sandbox import credentials_let_in
from craze.agents.sandbox_needs import NEEDS
from craze.cli.parser import parse
from craze.errors import Failure
from craze.fleet.doctor.settings import check_sandbox
from craze.host.diff_and_check import DiffAndCheck
from craze.store.config import load_config
from craze.store.paths import cache_dir
from craze.workspace.checks import ShellChecks
from craze.workspace.cleanup import purge_workspace
from craze.workspace.sandbox.confinement import open_read_only
from craze.workspace.sandbox.policy_builder import build_policy
from craze.workspace.sandbox.storage import sandboxes_dir
from craze.workspace.worktrees.creation import create_worktree
from protocol.control.workspace import RunCheck
from tests.support.repository import contents, git, repository, write
from tests.workspace.sandbox.conftest import (
    SESSION,
    configure,
    request_for,
    sandbox_for,
    sh,
    succeeding,
)

pytestmark = pytest.mark.usefixtures("bubblewrap")

READ = 'for path; do [ "$(cat "$path")" = original ] && echo allowed || echo denied; done'
WRITE = 'for path; do mkdir -p "${path%/*}"; echo x | tee "$path" >&2; echo $?; done'
CONFIG = """
[sandbox]
read = ["~/.aws/config", "~/notes"]
write = ["~/extra"]
hide = ["~/extra/deep/no"]
"""
# From the home directory: which of the real files Claude may read, and which it may write.
VERDICTS = {
    "notes": "r",
    "diary": "",
    "other/.env": "",
    "extra/file": "rw",
    "extra/deep/no/file": "",
    ".ssh/id_ed25519": "",
    ".npmrc": "",
    ".aws/config": "r",
    ".aws/credentials": "",
    ".cargo/credentials.toml": "",
    ".pyenv/versions/3/bin/python": "r",
    ".codex/auth.json": "",
    ".claude/.credentials.json": "rw",
    ".claude/settings.json": "r",
    ".claude/hooks/stop.sh": "r",
    ".claude/history.jsonl": "",
    ".claude/projects/-other/talk.jsonl": "",
    ".claude.json": "r",
    ".craze/native/providers.toml": "",
    ".craze/checkpoints/file": "",
    ".cache/craze/hosts/file": "",
    "project/.git/objects/file": "r",
    "project/.git/hooks/pre-commit": "r",
}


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
    configure(home, CONFIG)
    workspace = (await create_worktree(str(project), "s1"))[1] if in_worktree else project
    _, neighbour = await create_worktree(str(project), "s2")
    wanted = {home / name: verdict for name, verdict in VERDICTS.items()}
    wanted |= {project / "file": "" if in_worktree else "rw", workspace / "src/file": "rw"}
    wanted |= {neighbour / "file": "", runtime_dir / "file": "", tmp_path / "file": ""}
    cache_dir("hosts")
    for path in wanted:
        write(path.parent, {path.name: "original"})
    for name in ("notes", ".ssh/id_ed25519"):
        (link := workspace / f"to-{Path(name).name}").symlink_to(home / name)
        wanted[link] = VERDICTS[name]
    sandbox = sandbox_for(workspace, "claude")

    happened = what_happens(sandbox, [*wanted, Path("/srv/craze-test/file")])
    predicted = {
        path: tuple(
            sandbox.policy.judge_path(path.resolve(), op).outcome for op in ("read", "write")
        )
        for path in happened
    }
    copy = home / ".claude.json"
    assert (happened.pop(copy), predicted.pop(copy)) == (("allowed", "private"), ("private",) * 2)
    assert happened == predicted
    allowed = {
        path: "".join(op for op, was in zip("rw", happened[path], strict=True) if was == "allowed")
        for path in wanted.keys() - {copy}
    }
    assert {**allowed, copy: "r"} == wanted


def test_settings_stay_read_only_when_they_are_missing_linked_or_replaced(home, project):
    write(home, {"dotfiles/CLAUDE.md": "mine\n", ".claude/settings.local.json": "{}"})
    (home / ".claude/CLAUDE.md").symlink_to(home / "dotfiles/CLAUDE.md")
    tries = [
        f"echo x > ~/.claude/{n}" for n in ("settings.json", "settings.local.json", "CLAUDE.md")
    ]
    script = f"echo in; read go; {' || '.join(tries)} || cat ~/.claude/CLAUDE.md"
    sandbox = sandbox_for(project, "claude")
    argv = sandbox.confine(["/bin/sh", "-c", script])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline() == b"in\n"
        write(home, {"new": "{}"})
        (home / "new").replace(home / ".claude/settings.local.json")
        assert agent.communicate(b"\n")[0] == b"mine\n"
    assert not (home / ".claude/settings.json").exists()


@pytest.mark.parametrize(
    ("provider", "variable", "login", "history"),
    [
        ("codex", "CODEX_HOME", "auth.json", "sessions"),
        ("claude", "CLAUDE_CONFIG_DIR", ".credentials.json", "projects/*"),
        ("opencode", "XDG_DATA_HOME", "opencode/auth.json", "opencode"),
    ],
)
def test_state_follows_the_variables(
    project, tmp_path, monkeypatch, provider, variable, login, history
):
    monkeypatch.setenv(variable, str(tmp_path))
    write(tmp_path, {login: "old\n"})
    script = f'cd "${variable}"; cat {login}; echo new > {login}; cd {history} && touch talk'
    assert sh(sandbox_for(project, provider), script).stdout == "old\n"
    assert (tmp_path / login).read_text() == "new\n"
    assert len([*tmp_path.glob(f"{history}/talk")]) == 1


def test_every_known_provider_says_what_it_needs():
    assert NEEDS.keys() == {row.id for row in KNOWN}


async def test_private_history_outlasts_a_run_and_goes_with_the_session(home, project):
    write(home, {".codex/sessions/other": "another project's"})
    first = sandbox_for(project, "codex", private_history=True)
    script = "mkdir -p ~/.codex/sessions; ls ~/.codex/sessions; touch ~/.codex/sessions/mine"
    assert sh(first, script).stdout == ""
    assert sh(sandbox_for(project, "codex", private_history=True), script).stdout == "mine\n"
    assert [*contents(home / ".codex")] == ["sessions/other"]
    await purge_workspace(SESSION)
    assert [*sandboxes_dir().iterdir()] == []


def test_links_that_an_agent_leaves_open_nothing_for_its_next_run(home, project, monkeypatch):
    write(home, {"secret/bin/key": "key", "victim": "mine"})
    (home / "secret/bin/key").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:{project}/x/bin", prepend=os.pathsep)
    planting = (
        "ln -s ~/secret/bin bin; mkdir -p x/bin ~/.codex; ln -s ~/secret/bin/key x/bin/key; "
        "ln -s ~/victim ~/.codex/version.json"
    )
    assert sh(sandbox_for(project, "codex"), planting).returncode == 0
    write(home, {".codex/version.json": "{}"})
    assert succeeding(sandbox_for(project, "codex"), ["cat ~/secret/bin/key"]) == []
    assert (home / "victim").read_text() == "mine"


def test_what_an_agent_leaves_in_its_history_opens_nothing(home, project, monkeypatch):
    write(home, {"diary": "secret"})
    monkeypatch.setenv("DATABASE_URL", "secret")
    planting = """
        cd ~/.local/share/opencode; ln -s ~/diary auth.json; ln -s ~/diary rules
        echo '"baseURL": "http://localhost:5432", "{env:DATABASE_URL}"' > more.json
        touch snapshot/config
    """
    assert sh(sandbox_for(project, "opencode"), planting).returncode == 0
    assert [*home.glob(".local/share/opencode/snapshot/*")] == []
    for private_history in (False, True):
        sandbox = sandbox_for(project, "opencode", private_history=private_history)
        assert "secret" not in sh(sandbox, "env; cat ~/.local/share/opencode/*").stdout
        assert sandbox.policy.network.local_ports == []


def test_a_repository_of_dotfiles_does_not_let_in_the_home(home):
    repository(home, {"diary": "secret", "work/file": ""})
    assert succeeding(sandbox_for(home / "work"), ["cat ../diary", "git show HEAD:diary"]) == []


def test_programs_on_the_path_run_and_the_projects_around_them_stay_hidden(
    home, project, monkeypatch
):
    tools = ("other/bin/one", "scripts/two", "apps/three/bin/three")
    write(home, {**dict.fromkeys(tools, "#!/bin/sh\n"), "other/.env": "", "scripts/.env": ""})
    write(home, {"apps/three/lib/part": "", ".local/bin/.keep": "", ".local/share/app/token": ""})
    for name in tools:
        (home / name).chmod(0o755)
    (home / ".local/bin/three").symlink_to("../../apps/three/bin/three")
    folders = f"{home}/other/bin:{home}/scripts:{home}/.local/bin:{home}"
    monkeypatch.setenv("PATH", folders, prepend=os.pathsep)
    works = [
        "one",
        "two",
        "three",
        "cat ~/apps/three/lib/part",
        f"{sys.executable} -c 'import ssl'",
    ]
    fails = [f"cat ~/{name}" for name in ("other/.env", "scripts/.env", ".local/share/app/token")]
    assert succeeding(sandbox_for(project), works + fails) == works


async def test_only_listed_variables_get_in(home, project, monkeypatch):
    configure(home, "[sandbox]\nenv = ['MINE_*']")
    write(home, {".codex/config.toml": 'env_key = "LAB_KEY"'})
    listed = {"MINE_A", "OPENAI_API_KEY", "LAB_KEY", "LC_TIME"}
    for name in (*listed, "DATABASE_URL", "ANTHROPIC_API_KEY", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, "marked")
    files = DiffAndCheck(ShellChecks(project, sandbox_for(project, "codex")))
    look = "(env; tr '\\0' '\\n' < /proc/1/environ) | grep =marked | cut -d= -f1"
    assert set((await files.serve(RunCheck(look))).output.split()) == listed


def test_the_credentials_that_are_let_in_are_known(home, project, monkeypatch):
    configure(home, "[sandbox]\nread = ['~/.npmrc']")
    files = {
        ".npmrc": "//registry.example/:_authToken=npm_0123456789\n",
        ".codex/auth.json": '{"tokens": {"refresh": "rt.0123456789abcdefghijklmnop"}}',
        ".codex/config.toml": 'env_key = "LAB_KEY"\nmax_tokens = 12345678\nmodel = "gpt-5.5-pro"',
        ".claude/.credentials.json": '{"accessToken": "hidden-0123456789"}',
    }
    write(home, files)
    git(project, "remote", "add", "origin", "https://me:pass-0123@forge.example/x")
    monkeypatch.setenv("LAB_KEY", "lab-0123456789")
    monkeypatch.setenv("GITHUB_TOKEN", "hidden-0123456789")
    config = load_config()
    assert credentials_let_in(find_provider("codex", config), project, config) == {
        "npm_0123456789",
        "rt.0123456789abcdefghijklmnop",
        "lab-0123456789",
        "pass-0123",
    }


@pytest.mark.parametrize("is_sandboxed", [False, True])
async def test_a_read_only_sandbox_lets_an_agent_change_only_its_state(home, project, is_sandboxed):
    write(home, {"notes": "", ".grok/config.toml": ""})
    configure(home, "[sandbox]\nwrite = ['~/notes']")
    workspace = (await create_worktree(str(project), "s1"))[1]
    if is_sandboxed:
        await (sandbox := sandbox_for(workspace, "grok")).sync_branch()
        sandbox = sandbox.read_only()
    else:
        sandbox = open_read_only(request_for(workspace, "grok"))
    works = ["grep one a", "git log", "cat ~/notes", "touch /tmp/x ~/.grok/sessions/x ~/.grok/x"]
    fails = ["rm a", "touch b", "echo x > ~/notes", "echo x > ~/.grok/config.toml", "git tag t"]
    fails += ["git update-ref -d HEAD", "cat ~/.craze/config.toml"]
    assert succeeding(sandbox, works + fails) == works
    assert contents(home / ".grok").keys() == {"config.toml", "sessions/x"}


def test_a_read_only_sandbox_reaches_no_socket_in_the_home(home, project):
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    with socket.create_server(str(home / "d.sock"), family=socket.AF_UNIX):
        sandbox = open_read_only(request_for(project, "grok"))
        done = sh(sandbox, f"{sys.executable} -IS -c '{connect}' ~/d.sock")
    assert done.returncode == 1
    assert "Error: [Errno" in done.stderr


def test_crazes_sockets_are_hidden_even_in_a_folder_that_is_let_in(home, project, monkeypatch):
    monkeypatch.setenv("CRAZE_RUNTIME_DIR", str(home / "sockets"))
    configure(home, "[sandbox]\nread = ['~/']")
    sandbox = sandbox_for(project)
    argv = sandbox.confine(["/bin/sh", "-c", "echo in; read go; ls -A ~/sockets"])
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline() == b"in\n"
        with socket.create_server(str(home / "sockets/hub.sock"), family=socket.AF_UNIX):
            assert (agent.communicate(b"\n")[0], agent.returncode) == (b"", 0)


def test_a_sandbox_keeps_a_tmp_and_a_home_of_its_own_and_a_killed_ones_are_removed(project):
    write(cache_dir("scratch"), {"killed.lock": "", "killed/file": "x"})
    first, second = sandbox_for(project), sandbox_for(project)
    sh(first, "echo kept | tee /tmp/file ~/file")
    assert [sh(each, "cat /tmp/file ~/file").stdout for each in (first, second)] == [
        "kept\nkept\n",
        "",
    ]
    assert [*cache_dir("scratch").glob("killed*")] == []


@pytest.mark.parametrize(
    ("toml", "where", "line"),
    [
        ("[sandbox]\nnetwrok = false", "project", "netwrok is not a setting"),
        ("[sandbox]\nenabled = tru", "project", "the sandbox cannot be set up: .*config.toml"),
        ("[sandbox]\nwrite = ['relative']", "project", "write"),
        ("[sandbox]\nnetwork = 'pypi.org'", "project", "true, false or a list of hosts"),
        ("[sandbox]\nnetwork = ['https://a.example/']", "project", "a host is written as"),
        ("[sandbox]\nnetwork = ['127.0.0.1']", "project", "this machine needs a port"),
        ("[sandbox]\nread = ['~/.craze/native']", "project", "cannot open .*: it is craze's own"),
        ("[sandbox]\nhide = ['~/project']", "project", "keep the agent out of its workspace"),
        ("", ".", "whose workspace holds your home directory"),
    ],
)
def test_a_policy_that_cannot_hold_is_refused(home, project, toml, where, line):
    configure(home, toml)
    with pytest.raises(Failure, match=line):
        build_policy(request_for(home / where))


def test_without_a_working_bubblewrap_no_agent_starts(user, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        with pytest.raises(Failure, match="bubblewrap is not installed"):
            sandbox_for(project)
    user.world.program("bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    user.configure(settings="[sandbox]\nenabled = true")
    done = user.world.run("craze", "new", "--wait", "--worktree", "w", "sh touch ran")
    assert (done.returncode, user.prompts) == (1, [])
    assert done.stderr == "craze new: the sandbox cannot be set up: bwrap: No permissions\n"
    user.world.wait_for_no_processes("serve")
    assert git(user.world.workspace, "branch") == "* main"


@pytest.mark.parametrize(
    "error_text",
    [
        "setting up uid map: Permission denied",
        "loopback: Failed RTM_NEWADDR: Operation not permitted",
    ],
)
async def test_apparmor_is_named_with_its_cure(project, tmp_path, monkeypatch, error_text):
    write(tmp_path, {"bwrap": f"#!/bin/sh\necho 'bwrap: {error_text}' >&2; exit 1"})
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(Failure, match=r"AppArmor .* in /etc/apparmor\.d/bwrap") as refusal:
        sandbox_for(project)
    [finding] = (await check_sandbox()).findings
    assert str(refusal.value) == f"the sandbox cannot be set up: {finding.text}"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("--path a --op write", "allowed: write {home}/project/a: {home}/project is writable"),
        (
            "--path ~/.ssh/key --op read",
            "denied: read {home}/.ssh/key: {home} is the sandbox's own",
        ),
        ("--path /tmp/x --op write", "private: write /tmp/x: /tmp is the sandbox's own"),
        (
            "--host example.invalid",
            "denied: connect to example.invalid: it is not among the listed",
        ),
        ("--host 127.0.0.1:5432", "allowed: connect to 127.0.0.1:5432: localhost:5432 is let in"),
        ("--host localhost", "denied: connect to localhost: this machine's own ports are closed"),
    ],
)
def test_explain(home, project, monkeypatch, capsys, question, answer):
    configure(home, "[sandbox]\nenabled = true\nnetwork = ['localhost:5432']")
    monkeypatch.chdir(project)
    parse(["sandbox", "explain", "--provider", "demo", *question.split()])[0]()
    assert capsys.readouterr().out.startswith(answer.format(home=home))


def test_a_session_reads_what_was_pasted_into_it_and_no_other_paste(user):
    ours, theirs = ".craze/attachments/" + "a" * 16, ".craze/attachments/" + "b" * 16
    write(user.world.home, {f"{ours}.txt": "our paste", f"{theirs}.txt": "their paste"})
    user.configure()
    work = f"sh cat ~/{ours}.txt ~/.craze/attachments/b* > seen"
    session = user.new("--sandbox", work)["session"]
    assert (user.world.workspace / "seen").read_text() == "our paste"
    for paste, verdict in ((ours, "allowed"), (theirs, "denied")):
        question = ("--session", session, "--path", f"~/{paste}.txt", "--op", "read")
        assert user.world.run("craze", "sandbox", "explain", *question).stdout.startswith(verdict)
