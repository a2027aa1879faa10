"""One real agent starts after another, from its files, and the hub lands both."""

import tomlkit

from tests.tasks.night_shop import NightShop


def test_claude_goes_on_from_the_work_of_codex(world, lab):
    agents = {
        name: {"command": lab.command(name), "env": lab.env(name)} for name in ("codex", "claude")
    }
    shop = NightShop(world, tomlkit.dumps({"max_working": 1, "agents": agents}))
    first = shop.new("--provider=codex", "--title=first", "--land", "RUN: echo one > a")
    flags = ("--provider=claude", "--title=second", "--land", "--check=grep one b")
    second = shop.new(*flags, "--after", first, "RUN: cp a b")
    assert "landed on main" in shop.craze("wait", second)
    assert (shop.landed(), (shop.root / "b").read_text()) == (["first", "second"], "one\n")
