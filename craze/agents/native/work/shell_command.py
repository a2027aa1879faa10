"""A shell command, from its start to the end of its whole process group."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio

from actors import open_tasks
from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.output import OutputCapture
from craze.agents.native.work.pool import work_id
from craze.agents.native.work.worker import JOB, BackgroundTask
from craze.agents.tool_caps import capped_content, capped_output
from craze.errors import Failure
from craze.system.child import describe_exit, open_group
from craze.system.files import os_errors_as
from protocol.control.tools import Output, Subagent
from protocol.text import KIB, MIB

GRACE = 3
_READ = 64 * KIB
_LARGEST_PIPE = MIB


class ShellCommand(BackgroundTask):
    def __init__(self, line: str, directory: Path, call: RunningCall) -> None:
        row = Subagent(
            work_id("job"),
            tool_call_id=call.row.id,
            description=call.row.title,
            subagent_type=JOB,
            prompt=line,
        )
        super().__init__(row, call.caller.events, call.env.redactor)
        self.capture = OutputCapture(call.env)
        self.time_limit = trio.CancelScope()
        """The command is killed at this scope's deadline, or when it is cancelled."""
        self.returncode: int | None = None
        self._line, self._directory, self._env = line, directory, call.env

    async def carry_out(self) -> None:
        with os_errors_as("it could not start"):
            await self._run_captured()
        if self.time_limit.cancelled_caught:
            raise Failure("it ran out of time and was killed")
        if self.returncode:
            raise Failure(describe_exit(self.returncode))

    async def _run_captured(self) -> None:
        reader, summary_model = os.pipe()
        os.set_blocking(reader, False)
        try:
            async with open_tasks() as tasks:
                tasks.start_soon(self._pump, reader)
                await self._run(summary_model)
        finally:
            self._drain(reader)
            os.close(reader)
            os.close(summary_model)

    def output(self) -> Output:
        code = self.returncode
        as_shells_say = code if code is None or code >= 0 else 128 - code
        output = capped_output(exit_code=as_shells_say, stdout=self.capture.recent)
        return replace(output, stdout_head=capped_output(stdout=self.capture.head).stdout_head)

    def summary(self) -> str:
        return capped_content(self.capture.recent)

    def result(self) -> str:
        printed = self.capture.pop_unread().rstrip("\n") or "(no output)"
        if self.returncode is None:
            return f"{printed}\n\n[Did not finish: {self.row.error or 'it was stopped'}.]"
        if self.returncode < 0:
            return f"{printed}\n\n[Ended by {describe_exit(self.returncode)}.]"
        silent = self.returncode == 0 and not self.row.background
        return printed if silent else f"{printed}\n\n[Exit code {self.returncode}.]"

    async def _run(self, pipe: int) -> None:
        """Run the shell until it exits.

        The output's end is no sign: a grandchild can hold it open.
        """
        shell = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
        async with open_group(
            self._env.confine([shell, "-c", self._line]),
            cwd=self._directory,
            env=self._env.variables(),
            stdout=pipe,
            stderr=pipe,
            watcher=self._env.groups,
            grace=GRACE,
        ) as process:
            with self.time_limit:
                self.returncode = await process.wait()

    async def _pump(self, pipe: int) -> None:
        while True:
            await trio.lowlevel.wait_readable(pipe)
            with suppress(BlockingIOError):
                self.capture.feed(os.read(pipe, _READ))

    def _drain(self, pipe: int) -> None:
        """Read what is left, but only once: a process that left the group may still be writing."""
        with suppress(BlockingIOError):
            self.capture.feed(os.read(pipe, _LARGEST_PIPE))
        self.capture.close()
