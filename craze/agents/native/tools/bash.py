"""`bash`: a shell command, in the foreground or as a job."""

import trio

from actors import open_tasks
from craze.agents.native.prompts import wording
from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool, ToolError
from craze.agents.native.work.command import Command
from craze.agents.native.work.pool import WorkerPool
from craze.agents.reading_commands import only_reads_workspace
from protocol.frozen import frozen

JOBS = 8
DEFAULT_SECONDS, MOST_SECONDS = 120, 600
DEFAULT_JOB_SECONDS, MOST_JOB_SECONDS = 30 * 60, 2 * 3600
_SHOW_EVERY = 0.1


@frozen
class BashArgs:
    SNAKE_CASE = True
    command: str
    timeout: int = 0
    workdir: str = ""


@frozen
class BashOrJobArgs(BashArgs):
    run_in_background: bool = False


class Bash(Tool[BashArgs]):
    name, kind = "bash", "execute"
    parallel = False

    def __init__(self, crew: WorkerPool, *, jobs: bool) -> None:
        self.arguments = BashOrJobArgs if jobs else BashArgs
        self._crew, self._jobs = crew, jobs

    def title(self, args: BashArgs) -> str:
        return args.command

    def described(self) -> str:
        return wording(
            "tools/bash", rules=wording(f"tools/bash_{'jobs' if self._jobs else 'alone'}")
        )

    async def run(self, args: BashArgs, call: Call) -> Outcome:
        if not args.command.strip() or args.timeout < 0:
            raise ToolError("command must not be empty, and timeout must not be negative.")
        directory = call.place.resolve(args.workdir)
        if not directory.is_dir():
            raise ToolError(f"workdir {directory} is not a directory.")
        if args.workdir:
            call.note(title=f"{call.row.title} (in {call.place.shown(directory)})")
        reads = not args.workdir and only_reads_workspace(args.command, call.place.workspace)
        await call.permit("inspect" if reads else "execute", command=args.command)
        command = Command(args.command, directory, call)
        if not (isinstance(args, BashOrJobArgs) and args.run_in_background):
            seconds = _seconds(args.timeout, DEFAULT_SECONDS, MOST_SECONDS)
            return await self._in_foreground(command, seconds, call)
        if not self._has_room():
            raise ToolError(f"{JOBS} jobs are already running. Stop one with bash_stop.")
        self._make_job(command, _seconds(args.timeout, DEFAULT_JOB_SECONDS, MOST_JOB_SECONDS), call)
        await self._crew.start(command)
        return Outcome(f"Started job {command.id}. Its result will be sent to you when it ends.")

    async def _in_foreground(self, command: Command, seconds: float, call: Call) -> Outcome:
        await self._crew.start(command)
        try:
            async with open_tasks() as tasks:
                tasks.start_soon(_show_output, command, call)
                with trio.move_on_after(seconds):
                    await command.ended.wait()
            if not command.ended.is_set() and self._has_room():
                self._make_job(command, DEFAULT_JOB_SECONDS, call)
                went_on = f"[Still running after {seconds:g} s. It goes on as job {command.id}.]"
                return Outcome(f"{command.capture.take()}\n\n{went_on}".lstrip(), is_cut=True)
            command.life.cancel()
            await command.ended.wait()
        finally:
            if not command.row.background:
                await command.stop()
                call.note(output=command.output())
        return Outcome(command.result(), failed=command.returncode is None, is_cut=True)

    def _has_room(self) -> bool:
        return self._jobs and len(self._crew.in_background(jobs=True)) < JOBS

    def _make_job(self, command: Command, seconds: float, call: Call) -> None:
        command.life.deadline = trio.current_time() + seconds
        command.update("spawned", background=True)
        self._crew.launched(command, command.capture.save(), call.caller.notes)


def _seconds(milliseconds: int, default: int, most: int) -> float:
    return min(milliseconds, most * 1000) / 1000 or default


async def _show_output(command: Command, call: Call) -> None:
    shown = 0
    while True:
        await trio.sleep(_SHOW_EVERY)
        await call.caller.voice.outbox.room()
        if command.capture.received > shown:
            shown = command.capture.received
            call.show(output=command.output())
