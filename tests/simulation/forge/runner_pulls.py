"""Real runners, killed and cut off, while people review their pull request and then merge it.

Besides what `runners.py` has, the conversation, the progress comment, the CI watch and the clean-up
are real. A turn is a model, whose commit names the base that it was made on. It has no worktree.
"""

from collections import Counter
from dataclasses import replace
from uuid import NAMESPACE_URL, uuid5

import trio

from actors import open_tasks
from craze.client import direct_messages
from craze.forge.ci_watch import adopt_pull, poll_ci
from craze.forge.git_remote import RefUpdate
from craze.runner import comments, steps
from craze.runner.record import AssignmentFiles
from craze.store.index import restore_rows, saved_row
from craze.store.messages import confirm_wake, owed_notice
from tests.simulation.forge.issue_model import ADDRESS
from tests.simulation.forge.pull_model import FIRST_PULL, PullForge, PullLink
from tests.simulation.forge.runners import LEASE, Machine, Team, run_runners
from tests.store.rows import row

_BRANCH = "craze/issue-1-1"
_HEAD, _MAIN = f"refs/heads/{_BRANCH}", "refs/heads/main"
_APART = 5
"""People act at least this many seconds apart, which is longer than a look at the forge takes."""


class _Machine(Machine, PullLink):
    def __init__(self, forge, rng, *given):
        super().__init__(forge, rng, *given)
        self.rng, self.prompts, self.session = rng, set(), ""

    async def watch_as_the_host(self):
        while True:
            await trio.sleep(self.rng.uniform(0, LEASE))
            if self.sessions and self.session:
                await poll_ci(self, self.session, _BRANCH)


class _ModelTurns:
    def __init__(self, context, store, lease, grant):
        self._machine, self._remote = context.forge, context.remote
        self._store, self._lease = store, lease

    async def advance_turn(self):
        machine, store, turn = self._machine, self._store, self._store.record.turn
        if not store.record.session:
            session = str(uuid5(NAMESPACE_URL, f"{machine.login}/{store.record.worktree}"))
            restore_rows([row(session, craze_id=session)])
            await store.write(replace(store.record, session=session))
            machine.session = session
        if turn.prompt:
            machine.prompts.add((turn.id, turn.prompt))
            await machine.take_turn(store.record)
        published = await self._publish()
        answer = "" if turn.quiet else "Done."
        await store.write(steps.concluded(replace(store.record, **published), answer))

    async def _publish(self):
        machine, base = self._machine, await self._remote.tip(_MAIN)
        pull = await machine.pull(FIRST_PULL)
        if pull and pull.state != "open":
            return {"pull": pull.number}
        commit = f"{machine.rng.name('c')}-on-{base}"
        await self._lease.push_with(RefUpdate(commit, _HEAD, await self._remote.tip(_HEAD)))
        pull = pull or await machine.create_pull(branch=_BRANCH, body="")
        await adopt_pull(self._store.record.session, ADDRESS, pull, _BRANCH)
        return {"pull": pull.number, "commit": commit, "base": base}

    async def adopt_outside_turn(self):
        record = self._store.record
        if not (record.session and (notice := owed_notice(record.session))):
            return False
        await self._store.write(steps.adopted(record, explanation=notice.body))
        confirm_wake(record.session, notice.seq)
        return True

    async def load_session(self):
        pass


class _Review(Team):
    """`requests` and `talk` have the place and the words of each remark, by its key."""

    FORGE, MACHINE, AGREEMENT_ODDS = PullForge, _Machine, 1

    def __init__(self, rng, tasks):
        super().__init__(rng, tasks)
        self.rng, self.requests, self.talk = rng, {}, {}
        self.was_declined = self.has_reopened = False

    def act(self, *choices):
        forge, rng, pull = self.forge, self.rng, self.forge.pull()
        match rng.choice(choices):
            case "ci" if pull:
                forge.set_check(pull.head.sha, rng.choice(["failure", "success"]))
            case "base":
                forge.refs[_MAIN] = rng.name("base-")
            case "decline" if pull:
                forge.change_pull(state="closed" if pull.state == "open" else "open")
                self.was_declined = True
            case _:
                self._say(rng.choice(["request", "request", "talk", "stranger"]), pull)

    def _say(self, kind, pull):
        forge, words = self.forge, f"({self.rng.name(kind)})"
        login, text = "eve" if kind == "stranger" else "ann", f"@craze {words}"
        # Until a review is answered, what its author adds to it may count as a part of it.
        threads = [key for each in forge.reviews if self.posts(key := f"review-{each.id}")]
        place = self.rng.choice([1, FIRST_PULL, "new review", *threads[-1:]]) if pull else 1
        if place == "new review":
            state = "COMMENT" if kind == "talk" else "REQUEST_CHANGES"
            key = place = forge.add_review(login, words, state)
        else:
            forge.add_comment(login, words if kind == "talk" else text, place)
            key = f"{'line' if place in threads else 'comment'}-{forge.comments[-1].id}"
        if kind == "request":
            self.requests[key] = place, [*self.talk.values()]
        elif kind == "talk":
            self.talk[key] = words

    def posts(self, key):
        return [e for e in self.forge.comments if comments.marker_of(e.body).endswith(f"-{key}")]

    def progress_says(self, *facts):
        (progress,) = self.posts(steps.PROGRESS_KEY)
        return all(each in progress.body for each in facts)

    async def expect_all_done(self):
        forge, expect = self.forge, self.expect
        if (
            self.was_declined and not self.has_reopened
        ):  # What was done meanwhile goes out after the next turn.
            self.has_reopened = True
            forge.change_pull(state="open")
            await trio.sleep(_APART)
            self._say("request", forge.pull())
        await expect(lambda: all(map(self.posts, ["brief", *self.requests])), "got no answer")
        await expect(lambda: forge.tip(_BRANCH).endswith(forge.refs[_MAIN]), "the base stays out")
        await expect(lambda: self._ci != "failure", "a CI failure was not worked on")
        await expect(self._is_progress_true, "the progress comment is untrue")

    @property
    def _ci(self):
        return next(
            (each.status for each in self.forge.checks.get(self.forge.tip(_BRANCH), ())), ""
        )

    def _is_progress_true(self):
        ci = ", CI is passing" if self._ci == "success" else ""
        commit = f"commit: {self.forge.tip(_BRANCH)[:12]}"
        return self.progress_says("for review", f"#{FIRST_PULL}{ci}\n", commit)

    def merge(self):
        """The merge may close the issue, and somebody may push to the branch after it."""
        forge, claim = self.forge, self.forge.lease["claim"]
        forge.change_pull(state="closed", merged_at="just now")
        forge.refs[_MAIN] = "merged"
        forge.issue = replace(forge.issue, state=self.rng.choice(["open", "closed", "closed"]))
        if is_late := self.rng.chance(0.3):
            forge.refs[_HEAD] = "too-late"
        return claim, is_late

    async def expect_clean_up(self, claim, is_late):
        forge = self.forge
        await self.expect(lambda: not self.at_work, "an agent works on after the merge")
        if not self.holder.is_up or claim != forge.lease["claim"]:
            return
        await self.expect(lambda: forge.lease.get("ended"), "the lease never ended")
        assert forge.tip(_BRANCH) != forge.pull().head.sha, "the merged branch was left"
        assert forge.tip(_BRANCH) or not is_late, "a branch with other work was removed"
        (record,) = AssignmentFiles(self.holder.login, "code").read_all()
        assert not saved_row(record.session), "the session was left"
        assert self.progress_says(steps.MERGED), "the progress comment does not tell of the merge"

    def judge_the_conversation(self):
        posts = Counter(filter(None, (comments.marker_of(e.body) for e in self.forge.comments)))
        assert max(posts.values(), default=0) <= 1, f"posted twice: {posts}"
        prompts = [each for machine in self.machines for each in machine.prompts]
        heard = " ".join(prompt for _, prompt in prompts)
        assert "stranger" not in heard, "a stranger's words reached a prompt"
        assert not any(turn.partition("-")[2] in self.talk for turn, _ in prompts), (
            "talk cost a turn"
        )
        for key, (place, talk_before) in self.requests.items():
            for answer in self.posts(key):
                assert self.forge.places[answer.id] == place, "an answer is in the wrong place"
                if answer.body.startswith("Done.") and not self.was_declined:
                    assert all(each in heard for each in talk_before), "talk was never passed on"


async def _run(rng):
    async with open_tasks() as tasks:
        team, acts = _Review(rng, tasks), rng.randint(2, 4) + rng.few(0, 12)
        pauses = [rng.uniform(_APART, LEASE / 2) for _ in range(acts)]
        async with open_tasks() as hosts:
            for machine in team.machines:
                tasks.start_soon(machine.suffer, sum(pauses) + rng.choice([0, LEASE]))
                hosts.start_soon(machine.watch_as_the_host)
            for pause in pauses:
                await trio.sleep(pause)
                team.act("say", "say", "say", "say", "ci", "base", "decline")
        if not (pull := team.forge.pull()) or pull.state != "open" or rng.chance(0.7):
            await team.expect_all_done()
            if rng.chance(0.4):
                team.act("ci", "base")
                await team.expect_all_done()
        merged = team.merge()
        await trio.sleep(3 * LEASE)
        await team.expect_clean_up(*merged)
    team.judge_the_conversation()
    return team.forge.lease.get("takeovers", 0)


async def _no_host(*_):
    pass


def simulate_runner_pull(seed):
    """Return how many times the assignment was taken over."""
    return run_runners(
        "runner_pulls", seed, _run, _ModelTurns, (direct_messages, "_wake", _no_host)
    )
