"""The tools for shell commands: `bash`, and `bash_output` and `bash_stop` for its jobs."""

import trio

from actors import open_tasks
from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.call import AllowRule, RunningCall
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.tool import NativeTool
from craze.agents.native.work.pool import WorkerPool
from craze.agents.native.work.shell_command import ShellCommand
from craze.agents.read_only_commands import only_reads_workspace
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


class BashTool(NativeTool[BashArgs]):
    name, kind = "bash", "execute"
    parallel = False

    def __init__(self, pool: WorkerPool, *, jobs: bool) -> None:
        self.arguments = BashOrJobArgs if jobs else BashArgs
        self._pool, self._jobs = pool, jobs

    def title(self, args: BashArgs) -> str:
        return args.command

    def description_text(self) -> str:
        return prompt_text(
            "tools/bash", rules=prompt_text(f"tools/bash_{'jobs' if self._jobs else 'alone'}")
        )

    async def run(self, args: BashArgs, call: RunningCall) -> ToolOutcome:
        if not args.command.strip() or args.timeout < 0:
            raise ToolError("command must not be empty, and timeout must not be negative.")
        directory = call.env.resolve(args.workdir)
        if not directory.is_dir():
            raise ToolError(f"workdir {directory} is not a directory.")
        if args.workdir:
            call.note(title=f"{call.row.title} (in {call.env.shown(directory)})")
        reads = not args.workdir and only_reads_workspace(args.command, call.env.workspace)
        rule = AllowRule("this command", (args.command, directory))
        await call.permit("inspect" if reads else "execute", command=args.command, rule=rule)
        command = ShellCommand(args.command, directory, call)
        if not (isinstance(args, BashOrJobArgs) and args.run_in_background):
            seconds = _seconds(args.timeout, DEFAULT_SECONDS, MOST_SECONDS)
            return await self._in_foreground(command, seconds, call)
        if not self._has_room():
            raise ToolError(f"{JOBS} jobs are already running. Stop one with bash_stop.")
        self._make_job(command, _seconds(args.timeout, DEFAULT_JOB_SECONDS, MOST_JOB_SECONDS), call)
        await self._pool.start(command)
        return ToolOutcome(
            f"Started job {command.id}. Its result will be sent to you when it ends."
        )

    async def _in_foreground(
        self, command: ShellCommand, seconds: float, call: RunningCall
    ) -> ToolOutcome:
        """Wait for a command.

        If its time runs out it becomes a job, or is killed if none may start.
        """
        await self._pool.start(command)
        try:
            async with open_tasks() as tasks:
                tasks.start_soon(_show_output, command, call)
                with trio.move_on_after(seconds):
                    await command.ended.wait()
            if not command.ended.is_set() and self._has_room():
                self._make_job(command, DEFAULT_JOB_SECONDS, call)
                went_on = f"[Still running after {seconds:g} s. It goes on as job {command.id}.]"
                return ToolOutcome(
                    f"{command.capture.pop_unread()}\n\n{went_on}".lstrip(), is_cut=True
                )
            command.time_limit.cancel()
            await command.ended.wait()
        finally:
            if not command.row.background:
                await command.stop()
                call.note(output=command.output())
        return ToolOutcome(command.result(), failed=command.returncode is None, is_cut=True)

    def _has_room(self) -> bool:
        return self._jobs and len(self._pool.in_background(jobs=True)) < JOBS

    def _make_job(self, command: ShellCommand, seconds: float, call: RunningCall) -> None:
        command.time_limit.deadline = trio.current_time() + seconds
        command.update("spawned", background=True)
        self._pool.launched(command, command.capture.save(), call.caller.effects)


def _seconds(milliseconds: int, default: int, most: int) -> float:
    return min(milliseconds, most * 1000) / 1000 or default


async def _show_output(command: ShellCommand, call: RunningCall) -> None:
    shown = 0
    while True:
        await trio.sleep(_SHOW_EVERY)
        await call.caller.events.reports.wait_for_room()
        if command.capture.received > shown:
            shown = command.capture.received
            call.show(output=command.output())


MOST_WAIT_MS = 600_000


@frozen
class BashOutputArgs:
    SNAKE_CASE = True
    id: str
    wait_ms: int = 0


class BashOutputTool(NativeTool[BashOutputArgs]):
    """Returns what a job has printed since it was last read."""

    name, arguments, kind = "bash_output", BashOutputArgs, "read"

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool

    def title(self, args: BashOutputArgs) -> str:
        return f"Output of {args.id}"

    async def run(self, args: BashOutputArgs, call: RunningCall) -> ToolOutcome:
        job = self._pool.find(args.id, job=True)
        assert isinstance(job, ShellCommand)
        with trio.move_on_after(min(max(args.wait_ms, 0), MOST_WAIT_MS) / 1000):
            await job.ended.wait()
        if job.ended.is_set():
            return ToolOutcome(self._pool.collect(job, call.caller.effects), is_cut=True)
        return ToolOutcome(
            f"{job.capture.pop_unread() or '(no new output)'}\n\n[Still running.]", is_cut=True
        )


@frozen
class BashStopArgs:
    id: str


class BashStopTool(NativeTool[BashStopArgs]):
    """Stops a job, and returns its last output."""

    name, arguments, kind = "bash_stop", BashStopArgs, "other"
    parallel = False

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool

    def title(self, args: BashStopArgs) -> str:
        return f"Stop {args.id}"

    async def run(self, args: BashStopArgs, call: RunningCall) -> ToolOutcome:
        call.check("execute")  # The command was allowed, so nobody is asked about its end.
        job = self._pool.find(args.id, job=True)
        await job.stop()
        return ToolOutcome(self._pool.collect(job, call.caller.effects), is_cut=True)
