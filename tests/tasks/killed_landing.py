"""Killing `craze land` at one of its git calls, and landing again."""

import shutil

import trio

from tests.support.repository import commit, git, write
from tests.tasks.landing_shop import Shop

# It counts the calls that match, and kills craze at the chosen one, before or after it has run.
_GIT = """#!/bin/sh
case "$*" in $CALL) echo >> {counter};; *) exec {real} "$@";; esac
[ $(wc -l < {counter}) = $NUMBER ] || exec {real} "$@"
[ $WHEN = before ] || {real} "$@"
kill -9 $VICTIM
exit 1
"""


def kill_and_land_again(world, call, number, when, *, squash=True):
    """False if craze made no such call. `call` is a shell pattern for git's arguments."""
    name = f"shop-{len([*world.workspace.iterdir()])}"
    shop = Shop(world.workspace / name, world.home)
    session, path = trio.run(shop.session, {})
    commit(path, {"a": "first\n"})
    write(path, {"a": "uno\n", "new": "new\n"})
    old = commit(shop.root, {"c": "three\n"})
    write(shop.root, {"b": "mine\n"})

    (counter := world.root / "calls").write_text("")
    world.program("git", _GIT.format(counter=counter, real=shutil.which("git")))
    killing = {"CALL": call, "NUMBER": number, "WHEN": when}
    flags = "--check 'test -e c'" if squash else "--no-squash"
    done = world.run("sh", "-c", f"VICTIM=$$ exec craze land {session.id} {flags}", env=killing)
    assert done.returncode in (0, -9), done.stdout + done.stderr
    world.wait_for_no_processes()
    whole = "A\tnew\nM\ta"
    changes = shop.git("diff", "--name-status", old, "main")
    assert "\n".join(sorted(changes.splitlines())) in ("", whole)
    assert shop.git("status", "-s") == "M b"

    result = trio.run(lambda: shop.land(session, squash=squash))
    assert (result.status, result.added, result.removed) == ("landed", 2, 1), result
    assert shop.git("rev-parse", "main~") == old or not squash
    assert (shop.git("status", "-s"), shop.git("show", "main:a", "main:c")) == ("M b", "uno\nthree")
    assert (git(path, "status", "-s"), git(path, "diff", "main")) == ("", "")
    return done.returncode != 0
