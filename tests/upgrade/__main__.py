"""Make the sample home of a release, by using that release.

    python -m tests.upgrade CHECKOUT NAME

CHECKOUT is a checkout of the release, with its `.venv`. It needs Linux, bubblewrap and tmux.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.forge.github import GitHub
from tests.runner.machine import RunnerMachine, pushed_in
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.repository import commit, repository
from tests.support.tmux import Tmux
from tests.support.world import OUR_PROGRAMS, World, link_programs, wait_until
from tests.upgrade.archive import HOMES, NOTES, REPOSITORIES, ROOT, pack

CONFIG = """\
# Written by hand.
provider = "demo"

[notifications]
command = ["true"]
"""
PACKED = ("home/.craze", "home/.cache/craze/fake-sessions", *REPOSITORIES, "forge", NOTES)


class User:
    """Runs commands that must succeed, and keeps the id of each session by its title."""

    def __init__(self, world):
        self.world, self.ids = world, {}

    def craze(self, *words, **options):
        print("craze", *words, file=sys.stderr)
        done = self.world.run("craze", *words, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def new(self, title, *words, **options):
        result = self.craze("new", "--wait", "--json", "--title", title, *words, **options)
        self.ids[title] = json.loads(result.splitlines()[-1])["session"]
        return self.ids[title]

    def send(self, session, prompt):
        self.craze("send", "--wait", session, prompt)


def a_session_that_is_loaded_and_rewound(user):
    loaded = user.new("loaded", "--label", "sprint", "sh echo apple > a.txt; echo FIRST-$((1+1))")
    user.send(loaded, "sh echo banana > b.txt; echo SECOND-$((1+1))")
    user.craze("stop", loaded)
    user.send(loaded, "sh echo cherry > c.txt; echo THIRD-$((1+1))")
    user.craze("rewind", loaded, "--turn", "3")
    user.craze("update", loaded, "--star", "--add-label", "urgent")
    user.craze("status", loaded, "Sorting the fruit")
    user.craze("stop", loaded)


def a_child_with_unmerged_work(user):
    identity = "-c user.name=Agent -c user.email=agent@example.invalid"
    work = f"sh echo kept > done.txt; git add .; git {identity} commit -qm Done; echo wip > wip.txt"
    inside_parent = {"CRAZE_SESSION_ID": user.ids["loaded"]}
    user.craze("stop", user.new("child", "--worktree", "retry", work, env=inside_parent))


def a_sandboxed_session_and_a_deleted_one(user):
    user.craze("stop", user.new("sandboxed", "--sandbox", "sh echo BOXED-$CRAZE_SANDBOXED"))
    user.craze("delete", user.new("deleted", "--label", "old", "sh echo GONE-$((1+1))"))


def a_native_session_that_is_loaded(user, model):
    user.world.env |= model.configure(user.world.craze_home)
    todo = {"todos": [{"id": "1", "content": "Count the stock", "status": "pending"}]}
    model.script(
        Reply(calls=[Call("write", {"filePath": "stock.txt", "content": "12 crates\n"})]),
        Reply(calls=[Call("bash", {"command": "seq 2100"}), Call("todo_write", todo)]),
        Reply("The stock is counted."),
        Reply("The shelves are full."),
    )
    native = user.new("native", "--provider", "native", "Count the crates")
    user.craze("stop", native)
    user.send(native, "And the shelves?")
    user.craze("stop", native)


def messages_and_a_notification(user):
    child = user.ids["child"]
    user.craze("msg", "send", "user", "Read already", env={"CRAZE_SESSION_ID": child})
    user.craze("msg", "ack")
    user.craze("msg", "send", "user", "Still unread", env={"CRAZE_SESSION_ID": child})
    user.craze("msg", "send", "--quiet", child, "Main has moved")
    user.craze("msg", "pub", "-t", "news", "The shop is open")
    user.craze("notify", "All is well")


def a_typed_prompt_with_a_long_paste(user):
    before = set(user.craze("ps", "--all", "-q").split())
    with closing(Tmux(shutil.which("tmux"), user.world)) as terminals:
        terminal = terminals.start("craze", "--provider", "demo")
        terminal.wait_for("demo")
        terminal.type("Typed by hand ")
        terminal.paste("A long paste.\n" * 2500)
        wait_until(lambda: any(user.world.craze_home.glob("attachments/*")), "the attachment")
        terminal.keys("Enter")
        terminal.wait_for("be asked before each command")
        (user.ids["typed"],) = set(user.craze("ps", "--all", "-q").split()) - before
        user.craze("update", user.ids["typed"], "--title", "typed")
        user.craze("stop", user.ids["typed"])


def an_assignment_with_a_pull_request(user, forge):
    user.world.workspace = ROOT / "project"
    machine = RunnerMachine(user.world, forge)
    machine.connect("--ci-interval", "100ms")
    runner = machine.start()
    number = machine.assign("sh echo 41 > answer", "Find the answer")
    forge.set_status(pushed_in(machine.post(number, "Pushed")), "success")
    machine.until(lambda: "passing" in machine.craze("ps", "--wide").stdout, "CI to be seen")
    (user.ids["assignment"],) = (each.stem for each in ROOT.glob("home/.craze/ci/pulls/*.json"))
    runner.process.terminate()
    runner.finish()
    user.craze("stop", user.ids["assignment"])


def use(user, model, forge):
    user.world.config(CONFIG)
    user.world.workspace = repository(ROOT / "shop")
    commit(user.world.workspace, {"README": "A shop\n"})
    a_session_that_is_loaded_and_rewound(user)
    a_child_with_unmerged_work(user)
    a_sandboxed_session_and_a_deleted_one(user)
    a_native_session_that_is_loaded(user, model)
    messages_and_a_notification(user)
    a_typed_prompt_with_a_long_paste(user)
    an_assignment_with_a_pull_request(user, forge)
    user.craze("search", "banana")


def make(checkout, archive):
    with ExitStack() as stack:
        ROOT.mkdir(0o700)
        stack.callback(shutil.rmtree, ROOT)
        runtime = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        for name in ("home", "programs", "forge"):
            (ROOT / name).mkdir(0o700)
        programs = link_programs(ROOT / "programs")
        world = World(ROOT, home=ROOT / "home", runtime_dir=runtime, programs=programs)
        for name in OUR_PROGRAMS:
            (world.bin / name).symlink_to(checkout / ".venv" / "bin" / name)
        user, forge = User(world), stack.enter_context(GitHub(ROOT / "forge"))
        with closing(world), ModelServer() as model:
            use(user, model, forge)
        notes = {"ids": user.ids, "forge": {"url": forge.url, "issues": [*forge.issues.values()]}}
        (ROOT / NOTES).write_text(json.dumps(notes, indent=1))
        pack(archive, PACKED, {str(checkout): "/opt/craze".ljust(len(str(checkout)), "_")})
    with tarfile.open(archive) as tar:
        for entry in filter(tarfile.TarInfo.isfile, tar):
            content = tar.extractfile(entry).read()
            for path in (Path.cwd(), Path.home(), sys.base_prefix):
                assert f"{path}/".encode() not in content, f"{entry.name} names {path}"


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve(), HOMES / f"{sys.argv[2]}.tar.xz")
