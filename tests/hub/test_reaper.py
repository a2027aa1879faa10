from craze.store.registry import live_hosts
from tests.support.waiting import wait_until


def test_the_hub_ends_what_a_killed_host_left_with_no_command_run(world):
    world.config('[agents.fake]\ncommand = ["craze-fake-agent"]')
    assert world.run("craze", "new", "--provider", "fake", "run stubborn-child").returncode == 0
    wait_until(lambda: world.processes("sleep 600"), "the agent's child")
    [host] = (process for process in world.processes() if process.pid == live_hosts()[0].pid)
    host.kill()
    world.wait_for_no_processes("sleep 600")
