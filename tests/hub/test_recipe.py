import json
import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "protocol.md"


def test_the_recipe_for_client_authors_works_and_leaves_nothing_running(world):
    (recipe,) = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    tidy = 'echo "$CRAZE_RUNTIME_DIR" >&2'
    done = world.run("sh", "-e", "-c", recipe + tidy, env={"TMPDIR": world.root})
    assert done.returncode == 0, done.stderr
    world.wait_for_no_processes()
    (sockets,) = (runtime_dir := Path(done.stderr.strip())).iterdir()
    sockets.rmdir()
    runtime_dir.rmdir()
    welcome, created, *rest = done.stdout.splitlines()
    assert json.loads(welcome)["result"]["endpoint"]["kind"] == "hub"
    assert json.loads(created)["result"]["prompt"] == "accepted"
    assert "echo: hi" in rest
    assert list(world.home.iterdir()) == []
