"""`python -m tests.screenshot` runs craze on a pty with the demo, and rewrites `docs/*.png`."""

import re
from pathlib import Path

from craze.tui.themes import DEFAULT, Theme
from tests.bench.worlds import temporary_world
from tests.screenshot import review_scene
from tests.screenshot.picture import picture
from tests.support.repository import git, repository, write
from tests.tui.pty_run import PtyRun

DOCS = Path(__file__).parents[2] / "docs"
SIZE, REVIEW_SIZE = (104, 30), (144, 38)
LEFT, FIND, ALLOW, EXPAND, ESC = "\x1b[D", "\x06", "\x19", "\x0f", "\x1b"
# The demo acts its tour out for any prompt, and stops at its command to ask.
OTHERS = (
    ("api", "Bump the dependencies", "asks"),
    ("web", "--worktree=login Fix the login redirect", "finishes"),
    ("docs", "Check the links in the guide", "finishes"),
    ("web", "--worktree=footer Shorten the footer", "lands"),
    ("api", "Port the importer to async\nsleep 600", "works"),
    ("docs", "Write the release notes\nsleep 600", "works"),
)


def session_and_list():
    with temporary_world() as world:
        for name in ("shop", "api", "web", "docs"):
            repository(world.home / name, {"README.md": name})
        command = ("craze", "--provider", "demo", "--no-force")
        env = {"COLORTERM": "truecolor"}
        with PtyRun(world, *command, size=SIZE, env=env, cwd=world.home / "shop") as run:
            run.wait_for("prompting for permissions")
            run.wait_for("│ Fake")
            run.write(f"/rename Greet guests who give no name\r{LEFT}")
            for other in OTHERS:
                start(world, run, *other)
            find(run, "Greet")
            run.write("\r")
            run.wait_for("← sessions")
            run.write("greet() fails when a guest gives no name. Fix it, and run the tests.\r")
            run.wait_for("or type why not")
            run.write(EXPAND)
            run.wait_for("− Thought")
            save(run, "screenshot.png")
            run.write(LEFT)
            run.wait_for("┃ $ pytest")
            save(run, "sessions.png")


def review():
    with temporary_world() as world:
        shop = repository(world.home / "shop", review_scene.BEFORE)

        def craze(*words):
            done = world.run("craze", *words, cwd=shop)
            assert done.returncode == 0, done.stderr

        craze("new", "--provider=demo", "--worktree=coupons", "--wait", "Let a cart take a coupon")
        write(next(world.craze_home.glob("worktrees/*/coupons")), review_scene.AFTER)
        for place, text in review_scene.COMMENTS.items():
            craze("review", "coupons", "add", place, text)
        command, env = ("craze", "review", "coupons"), {"COLORTERM": "truecolor"}
        with PtyRun(world, *command, size=REVIEW_SIZE, env=env, cwd=shop) as run:
            run.wait_for("0/9 viewed")
            run.write(" ]]jjj")
            run.wait_for("1/9 viewed")
            run.wait_for("c comment")
            save(run, "review.png")


def start(world, run, folder, prompt, ending):
    run.wait_for("type a prompt")
    run.write(f"@~/{folder} {prompt}\r")
    name, title = re.fullmatch(r"(?s)(?:--worktree=(\w+) )?(.*)", prompt).groups()
    run.wait_for(f"started in {'a worktree of ' if name else ''}~/{folder}")
    if ending in ("finishes", "lands"):
        find(run, title)
        run.wait_for("┃ $ pytest")
        for worktree in world.craze_home.glob(f"worktrees/*/{name}"):
            write(worktree, {"README.md": None, f"{name}.html": "<p>\n" * len(title)})
        run.write(f"{ALLOW}{ESC}")
        run.wait_for("That was the tour")
    if ending == "lands":
        git(world.home / folder, "config", "user.name", "Demo")
        git(world.home / folder, "config", "user.email", "demo@example.invalid")
        world.run("craze", "wait", name)
        assert (done := world.run("craze", "land", name)).returncode == 0, done.stdout + done.stderr
        run.wait_for("landed on main")


def find(run, title):
    run.write(FIND + title)
    run.until(lambda: title in run.text().split("\n")[2], f"the row of {title!r}")


def save(run, name):
    while run.read(0.1):  # The end of the frame.
        pass
    run.text()
    picture(run.screen, Theme(DEFAULT)).quantize(128, dither=0).save(DOCS / name, optimize=True)
    print(DOCS / name)


session_and_list()
review()
