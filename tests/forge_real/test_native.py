"""The native agent on an assignment, in the default sandbox, with a scripted model."""

from tests.runner.machine import pushed_in
from tests.support.model_server import Call, ModelServer, Reply


def runs(command):
    return Reply(calls=[Call("bash", {"command": command})]), Reply("Done.")


def test_with_only_variables_a_ci_failure_loads_the_session_and_its_fix_is_checked(machine):
    forge, world = machine.forge, machine.world
    connection = {
        "CRAZE_FORGE": forge.kind,
        "CRAZE_FORGE_URL": forge.url,
        "CRAZE_FORGE_REPO": forge.repo,
        "CRAZE_FORGE_TOKEN": forge.token,
        "CRAZE_RUNNER_PROVIDER": "native",
        "CRAZE_RUNNER_CHECK": "! grep -r careless answer",
    }
    with ModelServer() as model:
        world.env |= model.configure(world.craze_home)
        model.otherwise = Reply("A title.")
        model.script(
            *runs(
                "env -u CRAZE_PROXY_BEARER > environment; craze task list > tasks; echo 41 > answer"
            ),
            *runs("craze task context 1 > tasks; echo careless > answer"),
            *runs("echo 42 > answer"),
        )
        number = machine.assign("Find the answer")
        assert machine.start("--once", env=connection).finish().returncode == 0, (
            machine.runner.stderr
        )
        first = pushed_in(forge.posts(number)[-1])
        assert "CRAZE_SANDBOXED=1" in forge.read(first, "environment")
        assert "Do a thing" in forge.read(first, "tasks")

        (session,) = world.craze_home.glob("worktrees/sessions/*.json")
        assert machine.craze("stop", session.stem).returncode == 0
        world.wait_for_no_processes("craze serve")
        forge.set_status(first, "failure")
        machine.start(env=connection)
        fix = machine.post(forge.pulls()[0]["number"], "Pushed")

    assert fix.startswith("Done."), "the agent's own words"
    assert "The check passed." in fix
    assert forge.read(pushed_in(fix), "answer") == "42"
    assert "Find the answer" in forge.read(pushed_in(fix), "tasks"), "it was loaded with its proxy"
    _, woken, sent_back = machine.prompts()
    assert "CI is failing" in woken
    assert "This check failed" in sent_back
    assert machine.files_with(forge.token) == []
    assert forge.token not in str(model.requests)


def test_a_model_on_a_server_that_needs_no_key_is_enough(machine):
    machine.connect("--model", "ollama/any", provider="native")
    assert machine.start("--once").finish().returncode == 0, machine.runner.stderr
