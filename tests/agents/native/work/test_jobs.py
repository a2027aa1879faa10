import os

import trio

from craze.agents.interface import AgentPrompt, BackgroundWork
from craze.llm.api.messages import ModelError
from craze.system.processes import is_running
from protocol.control.events import ForeignTurnEvent, NoticeEvent, SubagentEvent
from tests.agents.native.scripted import Held, call, fails, reply


class Job:
    """A command that prints, waits until it is let go, and prints again."""

    def __init__(self, native_home, name="gate"):
        self._gate = native_home.workspace / name
        os.mkfifo(self._gate)
        self.command = f"echo $$; read line < {name}; echo finished"
        self.call = call("bash", command=self.command, run_in_background=True)

    async def reached(self):
        self.writer = await trio.open_file(self._gate, "w")

    async def finish(self, session):
        await self.reached()
        await self.writer.aclose()
        return await changed(session, "finished")


async def changed(session, change):
    return (await session.next(SubagentEvent, lambda e: e.subagent_change == change)).subagent


async def wake_ends(session):
    return (await session.next(ForeignTurnEvent, lambda e: not e.foreign_turn.running)).foreign_turn


async def test_a_job_that_ends_wakes_the_session_with_its_result(native_home, session):
    await session.use((job := Job(native_home)).call)
    session.model.will("Noted.")
    row = await job.finish(session)
    assert (row.subagent_type, row.status, row.background) == ("bash job", "completed", True)
    assert (await wake_ends(session)).reason == "job_wake"
    assert session.model.said[-1].endswith("finished\n\n[Exit code 0.]")


async def test_a_result_joins_a_running_turn_once(native_home, session):
    job = Job(native_home)
    await session.begin("go", job.call, held := Held(reply(call("read", filePath="."))), "done")
    await held.asked.wait()
    await job.finish(session)
    held.released.set()
    await session.ended()
    await session.turn("more", "ok")
    assert sum("finished" in text for text in session.model.said) == 1
    assert session.all(ForeignTurnEvent) == []


async def test_a_job_can_be_read_and_stopped(native_home, session):
    await session.use((job := Job(native_home)).call)
    job_id = (await changed(session, "spawned")).id
    await job.reached()
    printed = "(no new"
    while printed.startswith("(no new"):
        printed = (await session.tool("bash_output", id=job_id)).text
    again, stopped, unknown = await session.use(
        call("bash_output", id=job_id), call("bash_stop", id=job_id), call("bash_stop", id="job-x")
    )
    await job.writer.aclose()
    assert again.text == "(no new output)\n\n[Still running.]"
    assert "it was stopped" in stopped.text
    assert "no job job-x" in unknown.text
    assert not is_running(int(printed.split()[0]))
    assert session.all(ForeignTurnEvent) == []


async def test_a_command_that_outlives_its_timeout_becomes_a_job(native_home, session):
    job = Job(native_home)
    assert "goes on as job" in (await session.tool("bash", command=job.command, timeout=1)).text
    session.model.will("Noted.")
    await job.finish(session)
    await wake_ends(session)
    assert "finished" in session.model.said[-1]


async def test_jobs_have_a_number_and_a_life(session):
    sleeps = (call("bash", command=f"sleep 60{n}", run_in_background=True) for n in range(9))
    *_, ninth, slow = await session.use(*sleeps, call("bash", command="sleep 600", timeout=1))
    assert "8 jobs are already running" in ninth.text
    assert "ran out of time" in slow.text
    await session.agent.cancel_subagent((await changed(session, "spawned")).id)
    assert (await changed(session, "finished")).status == "cancelled"
    await session.begin(
        "go", call("bash", command="sleep 600", run_in_background=True, timeout=1), Held(), Held()
    )
    assert "ran out of time" in (await changed(session, "finished")).error


async def test_only_three_wakes_in_a_row_carry_jobs(native_home, session):
    jobs = [Job(native_home, f"gate{number}") for number in range(4)]
    await session.use(*(job.call for job in jobs))
    for job in jobs[:3]:
        session.model.will("Noted.")
        await job.finish(session)
        await wake_ends(session)
    await jobs[3].finish(session)
    await session.next(BackgroundWork, lambda work: not work.pending)
    await session.turn("well?", "ok")
    assert len(session.all(ForeignTurnEvent)) == 6
    assert "gate3" in session.model.said[-2]


async def test_a_wake_waits_to_be_admitted(native_home, mock_clock):
    mock_clock.rate = 1
    answers, refused = [False, True], trio.Event()

    async def admit():
        refused.set()
        return answers.pop(0)

    async with native_home.open(admit_wake=admit) as session:
        await session.use((job := Job(native_home)).call)
        session.model.will("Noted.")
        await job.finish(session)
        await refused.wait()
        mock_clock.jump(1)
        await wake_ends(session)
    assert answers == []


async def test_a_wake_that_is_cancelled_or_fails_keeps_its_result_for_the_next_prompt(
    native_home, session
):
    jobs = Job(native_home, "one"), Job(native_home, "two")
    await session.use(*(job.call for job in jobs))
    session.model.will(held := Held(), fails(ModelError("Test: no", "auth")))
    await jobs[0].finish(session)
    await held.asked.wait()
    await session.agent.prompt(AgentPrompt("crossed"))
    assert (await session.ended()).error.error_class == "foreign_turn"
    await session.agent.cancel()
    await wake_ends(session)
    await jobs[1].finish(session)
    await wake_ends(session)
    assert session.all(NoticeEvent)[0].notice.text == "Test: no"
    await session.turn("well?", "ok")
    assert ["finished" in text for text in session.model.said[-3:]] == [True, True, False]


async def test_closing_stops_jobs_and_a_resume_says_what_was_lost(native_home):
    async with native_home.open() as first:
        await first.use((job := Job(native_home)).call)
        await job.reached()
    await job.writer.aclose()
    (saved,) = native_home.native_dir.glob("tool-output/*")
    assert not is_running(int(saved.read_text()))
    for _ in range(2):
        async with native_home.open(resume=first.id) as later:
            await later.turn("well?", "ok")
        assert sum(str(saved) in text for text in later.model.said) == 1
