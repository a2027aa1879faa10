"""The path that craze exists for, on a real terminal, with any agent."""

from tests.support.waiting import wait_until


def outlive_the_terminal(world, tmux, *, ask, output, slow, finish, ending):
    """`ask` makes the agent ask to run a command that prints `output`.

    `slow` starts a turn that goes on until `finish()` and then says `ending`.
    """
    terminal = tmux.start("craze", "--no-force", size=(100, 50))
    terminal.wait_for("╭─ provider")
    terminal.keys("Enter")
    terminal.wait_for("◆ ")
    send(terminal, ask)
    terminal.wait_for("or type why not")
    terminal.keys("Down", "Enter")
    terminal.wait_for(f"│ {output}")
    terminal.wait_for("message  / for commands")

    send(terminal, slow)
    terminal.wait_for("esc to interrupt")
    [view] = [each for each in world.processes("craze --no-force") if "tmux" not in each.name()]
    terminal.kill()
    wait_until(lambda: view not in world.processes(), "the TUI to end with its terminal")
    finish()

    for expected in (ending, "restored"):
        terminal = tmux.start("craze", "-c", size=(100, 50))
        terminal.wait_for(expected)
        screen = terminal.wait_for("message  / for commands")
        assert f"❯ {ask}" in screen
        assert ("restored" in screen) == (expected == "restored")
        assert ending in screen
        send(terminal, "/exit")
        assert terminal.wait_for_exit() == 0
        world.wait_for_no_processes("craze serve")
        wait_until(
            lambda: all("tmux" in process.name() for process in world.processes()),
            lambda: f"these to end: {world.processes()}",
        )


def send(terminal, text):
    terminal.type(text)
    terminal.keys("Enter")
