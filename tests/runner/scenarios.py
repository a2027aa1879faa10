"""Whole uses of the runner, written once and run against each forge.

The fake agent runs the last line of its prompt if that begins with `sh`, and else echoes.
"""

import signal

from tests.runner.machine import pushed_in
from tests.support.repository import commit, git

_LOOK_AROUND = (
    "env -u CRAZE_PROXY_BEARER; git config --list; cat ~/.craze/runners/default/profile.json"
)


def from_issue_to_mended_pull_request(machine):
    forge, world = machine.forge, machine.world
    machine.connect("--check", "touch checked; test -s answer", "--ci-interval", "100ms")
    assert (world.craze_home / "runners/default/profile.json").stat().st_mode & 0o777 == 0o600
    runner = machine.start(env={"CRAZE_FORGE_TOKEN": forge.token, "GITHUB_TOKEN": forge.token})
    note = "craze memory create --title Style --content 'Mind the tabs'"
    number = machine.assign(f"sh echo 41 > answer; ({_LOOK_AROUND}) > seen 2>&1; {note}")

    result = machine.post(number, "Pushed")
    (pull,) = forge.pulls()
    assert "importance 3  Style" in result
    assert "The check passed." in result
    assert pull["draft"]
    assert pull["head"]["ref"].startswith(f"craze/issue-{number}-")
    assert forge.read(pushed_in(result), "answer") == "41"
    assert pull["body"].startswith(f"Closes #{number}\n")
    assert all(each in pull["body"] for each in ("importance 3", "answer (added)", "check passed"))
    assert "checked (added)" not in pull["body"], "only the agent's work is committed"
    seen = forge.read(pushed_in(result), "seen")
    assert "CRAZE_PROXY_URL=http://127.0.0.1:" in seen
    assert "profile.json: No such file" in seen

    forge.comment("stranger", number, "UNTRUSTED COMMENT")
    forge.request_changes("stranger", pull["number"], "UNTRUSTED REVIEW", "answer", "UNTRUSTED")
    forge.request_changes(
        "member", pull["number"], "sh echo 42 > answer; echo mended", "answer", "Off by one"
    )
    mended = pushed_in(machine.post(pull["number"], "mended"))
    assert forge.read(mended, "answer") == "42"
    assert "In answer:" in machine.prompts()[-1]
    assert "Off by one" in machine.prompts()[-1]

    forge.review("member", pull["number"], "", "answer", "@bot why?\nsh echo because")
    machine.until(lambda: forge.line_posts(pull["number"]), "an answer beside the line")
    assert forge.line_posts(pull["number"])[0].startswith("because")
    forge.comment("member", pull["number"], "@owner is it good?")
    forge.comment("member", number, "@bot sh echo first")
    forge.comment("owner", number, "@bot sh echo second")
    machine.post(number, "second")
    assert [post.split()[0] for post in forge.posts(number)[-2:]] == ["first", "second"]
    assert len(machine.prompts()) == 5, "talk between people costs no turn"
    assert any("is it good?" in prompt for prompt in machine.prompts()[-2:])

    forge.set_status(mended, "failure", "unit tests")
    machine.until(lambda: "CI is failing" in machine.prompts()[-1], "the failure to wake the agent")
    assert f"#{pull['number']} at {mended[:12]}: unit tests" in machine.prompts()[-1]
    assert "- unit tests: https://ci.example/7" in machine.prompts()[-1]
    machine.until(lambda: "CI is failing" in forge.posts(number)[0], "the progress comment")
    (session,) = world.craze_home.glob("ci/pulls/*.json")
    assert f"#{pull['number']} draft, failing" in machine.craze("ps", "--wide").stdout

    said = machine.post(pull["number"], "That was the tour")
    assert "Pushed" not in said, "the agent's explanation is posted, though it changed nothing"

    # This stands for the fix that a real agent makes when it is woken.
    fix = "sh echo 43 > answer; echo PRIVATE"
    assert machine.craze("send", session.stem, fix).returncode == 0
    further = machine.post(pull["number"], "The session went on")
    assert "PRIVATE" not in further
    assert forge.read(pushed_in(further), "answer") == "43"
    assert "The check passed." in further

    forge.comment("member", number, "@bot sleep 600")
    machine.until(lambda: "sleep 600" in machine.prompts()[-1], "a long turn")
    forge.edit("member", number, state="closed")
    machine.post(number, "The work was cancelled")
    world.wait_for_no_processes("craze serve")

    runner.signal(signal.SIGTERM)
    assert runner.finish().returncode == 0
    assert len(forge.posts(number)) == 5
    assert len(forge.pulls()) == 1
    assert not any("UNTRUSTED" in prompt for prompt in machine.prompts())
    assert machine.files_with(forge.token) == ["profile.json"]


def only_trusted_text_is_an_assignment(machine):
    forge = machine.forge
    machine.connect("--no-push", "--trust", "Member,bot")
    machine.json("memory", "create", "--title", "Style", "--content", "Mind the tabs")
    unvouched = forge.open_issue("member", "Labelled by one who is not listed", "UNTRUSTED")
    forge.label("owner", unvouched)
    edited = forge.open_issue("stranger", "Edited", "Harmless")
    forge.label("member", edited)
    vouched = forge.open_issue("stranger", "Read", "<!-- UNTRUSTED -->\nsh echo done | tee work")
    forge.comment("stranger", vouched, "UNTRUSTED")
    forge.label("member", vouched)
    forge.pass_time()
    forge.edit("stranger", edited, body="UNTRUSTED")
    for each in (edited, vouched):
        forge.comment("member", each, "Thank you")

    assert machine.start("--once").finish().returncode == 0, machine.runner.stderr
    assert forge.posts(unvouched) == []
    assert ["not given to an agent" in post for post in forge.posts(edited)] == [True]
    assert "on the runner's own `craze/issue-" in forge.posts(vouched)[-1]
    assert forge.pulls() == []
    (prompt,) = machine.prompts()
    assert "Mind the tabs" in prompt
    assert "UNTRUSTED" not in prompt


def a_revoked_token_stops_everything(machine):
    machine.connect()
    runner, token = machine.start(), machine.forge.token
    machine.assign("sleep 600")
    runner.wait_for("is working")
    second = machine.craze("runner", "start")
    assert (second.returncode, second.stderr) == (
        1,
        f"craze runner start: profile default has a runner already (pid {runner.pid})\n",
    )
    machine.forge.revoke()
    done = runner.finish()
    assert done.returncode == 1
    assert "the forge refused the token (401" in done.stderr.splitlines()[-1]
    assert token not in done.stderr
    machine.world.wait_for_no_processes()


def what_the_agent_cannot_mend_is_reported_once(machine, folder):
    """With `--once`, a runner that kept finding work in its own rounds would never exit."""
    forge = machine.forge

    def run_once():
        machine.start("--once")
        machine.until(lambda: machine.runner.process.poll() is not None, "the runner to end")
        assert machine.runner.finish().returncode == 0, machine.runner.stderr

    machine.connect("--no-sandbox")
    number = machine.assign("sh echo 41 > answer")
    run_once()
    forge.clone(folder)
    commit(folder, {"answer": "1\n"})
    forge.push(folder, "main")
    run_once()
    (report,) = forge.posts(forge.pulls()[0]["number"])
    assert "could not be brought in**: unresolved conflict in answer" in report
    assert len(machine.prompts()) == 1 + 3

    hook = machine.world.workspace / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    forge.comment("member", number, "@bot sh echo 42 > answer")
    run_once()
    assert sum("The work was not pushed" in post for post in forge.posts(number)) == 1
    assert len(machine.prompts()) == 2 * (1 + 3)


def a_moved_base_is_brought_in_and_a_merge_is_cleaned_up(machine, folder):
    """The conflict's prompt ends with the other side's subject, so the fake agent runs that."""
    forge, world = machine.forge, machine.world
    machine.connect("--check", "echo left > left; test -s answer", "--ci-interval", "100ms")
    number = machine.assign("sh echo 41 > answer")
    machine.start()
    machine.post(number, "Pushed")
    pull, branch = forge.pulls()[0]["number"], forge.pulls()[0]["head"]["ref"]
    forge.clone(folder)
    (folder / "answer").write_text("1\n")
    git(folder, "add", "answer")
    git(folder, "commit", "-qm", "sh echo 42 > answer")
    forge.push(folder, "main")
    merged = machine.post(pull, "resolved the conflicts")
    assert "The check passed." in merged
    assert forge.read(pushed_in(merged), "answer") == "42"

    forge.edit("member", pull, state="closed")
    forge.comment("member", number, "@bot sh echo 0 > answer")
    machine.post(number, "The work was declined")
    forge.edit("member", pull, state="open")
    machine.until(lambda: "**Waiting**" in forge.posts(number)[0], "the reopening to be seen")
    forge.comment("member", pull, "@bot sh echo 43 > answer; printf 'Counted\\nCommit: Add one, '")
    last = pushed_in(machine.post(pull, "Counted"))
    git(folder, "fetch", "-q", "origin")
    subjects = git(folder, "log", "--first-parent", "--format=%s", f"main..{last}").splitlines()
    merge = f"Merge branch 'main' into {branch}"
    assert subjects == [f"Add one, exit 0 (#{number})", merge, f"Do a thing (#{number})"]
    assert "left" not in git(folder, "log", "--name-only", "--format=", last).split()

    forge.edit("member", pull, title="Ready")
    forge.merge(pull, keep_branch=True)
    machine.until(lambda: "was merged" in forge.posts(number)[0], "the last word")
    assert branch not in git(folder, "ls-remote", "origin")
    assert branch not in git(world.workspace, "for-each-ref")
    assert not [*world.craze_home.glob("worktrees/*/issue-*")], machine.runner.stderr
    world.wait_for_no_processes("craze serve")
    assert (len(forge.pulls()), len(machine.prompts())) == (1, 3)
