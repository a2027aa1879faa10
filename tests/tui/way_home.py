"""Five sessions from the list to the target and away, on a real terminal, with any agents."""

import shutil

from tests.support.repository import commit, git, write
from tests.tasks.landing_shop import IDENTITY
from tests.tui.flow import send

MINE = {"notes": "edited\n", "scratch": "untracked\n"}
WORK = {
    "apple": "echo 12 > price",
    "berry": "echo 15 > price",
    "cherry": "echo pulled > c",
    "elder": "echo elsewhere > e",
    "damson": "echo boxed > d",
}
SANDBOXED = "damson"


def bring_five_home(world, tmux, forge, *, providers, verb, beside=()):
    """`verb` makes an agent run the rest of a line. The last provider's session is sandboxed.

    If that session must start under another command, `beside` is the start of its command line.
    """
    root, has_sandbox = prepare(world, forge), bool(shutil.which("bwrap"))
    terminal = open_list(tmux)
    for (name, command), provider in zip(WORK.items(), providers, strict=True):
        flag = "--sandbox " if name == SANDBOXED and has_sandbox else ""
        starter = open_list(tmux, beside) if name == SANDBOXED and beside else terminal
        start(starter, provider, f"{flag}--worktree={name} {verb} {command}")
    terminal.wait_for("◆ 5 ready to review")

    select(terminal, "apple")
    comment_and_see_it_mended(terminal, f"{verb} echo 13 > price")
    # The prompt about a conflict ends with the subject of the commit that caused it.
    assert "no check" in act(terminal, f"/land -m '{verb} echo 28 > price'")
    assert (root / "price").read_text() == "13\n"
    select(terminal, "berry")
    assert "1 round" in act(terminal, "/land")
    select(terminal, SANDBOXED)
    check = "printenv CRAZE_SANDBOXED" if has_sandbox else "true"
    assert "check passed" in act(terminal, f"/land --check '{check}'")

    select(terminal, "elder")
    terminal.keys("Enter")
    terminal.wait_for("message  / for commands")
    assert world.run("craze", "land", "elder").returncode == 0
    terminal.wait_for(f"that session landed on main as {git(root, 'rev-parse', 'HEAD')[:10]}")

    select(terminal, "cherry")
    assert "opened pull request #1" in act(terminal, "/pr")
    terminal.wait_for("#1 open")
    forge.merge(1)

    for gone, name in enumerate(("cherry", "apple", "berry", "damson", "elder"), 1):
        select(terminal, name)
        assert "✓ purged" in act(terminal, "/purge", never="Its worktree has")
        terminal.wait_for(f"✓ {5 - gone} landed" if gone < 5 else "No sessions yet")

    landed = {"price": "28\n", "d": "boxed\n", "e": "elsewhere\n"}
    assert {name: (root / name).read_text() for name in landed | MINE} == landed | MINE
    assert git(root, "status", "--short").split() == ["M", "notes", "??", "scratch"]
    assert git(root, "for-each-ref", "refs/heads/craze", "refs/craze") == ""
    assert len(git(root, "worktree", "list").splitlines()) == 1
    assert forge.read("main", "c") == "pulled"


def prepare(world, forge):
    """Make the workspace a clone that is connected to the forge, and has uncommitted edits."""
    write(world.home, {".gitconfig": IDENTITY})
    forge.clone(root := world.workspace)
    git(root, "config", "remote.origin.url", f"{forge.url}/{forge.repo}.git")
    commit(root, {"price": "10\n", "notes": "mine\n"})
    forge.push(root, "main")
    write(root, MINE)
    address = "--forge", forge.kind, "--url", forge.url, "--repo", forge.repo
    connected = world.run("craze", "forge", "connect", *address, stdin=forge.token)
    assert connected.returncode == 0, connected.stderr
    return root


def open_list(tmux, beside=()):
    terminal = tmux.start(*beside, "craze", "sessions", size=(120, 30))
    terminal.wait_for("new session →")
    return terminal


def start(terminal, provider, line):
    if f" {provider} ─" not in terminal.screen():
        send(terminal, f"/provider {provider}")
        terminal.wait_for(f" {provider} ─")
    send(terminal, line)


def select(terminal, name):
    """The filter leaves the cursor on what it found."""
    terminal.keys("C-f")
    terminal.wait_for("─ find ─")
    terminal.type(f"craze/{name}")
    terminal.wait_for(f"❯ craze/{name}")
    terminal.wait_for(f"craze/{name} ─")
    terminal.keys("Escape")
    terminal.wait_for_no("─ find ─")


def comment_and_see_it_mended(terminal, comment):
    terminal.keys("C-g")
    terminal.wait_for("+ 12")
    terminal.keys("G", "c")
    send(terminal, comment)
    terminal.wait_for("1 comment")
    terminal.keys("s", "Enter")
    terminal.wait_for("the agent has ended a turn; r reads the files again")
    terminal.keys("r")
    terminal.wait_for("+ 13")
    terminal.keys("q")
    terminal.wait_for("new session →")


def act(terminal, command, never="The last try"):
    """Run a command on the selected row, say yes, and return the screen with its outcome."""
    send(terminal, command)
    assert never not in terminal.wait_for("Yes, ")
    terminal.keys("Down", "Enter")
    screen = terminal.wait_for("esc close")
    assert "│ ✓ " in screen, screen
    terminal.keys("Escape")
    terminal.wait_for_no("esc close")
    return screen
