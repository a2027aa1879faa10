"""What craze needs of a pool's engine, and running that engine's own command line."""

import hashlib
import os
import secrets
import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal, TypeVar

import trio

from craze.errors import Failure
from craze.store.config_tables import MachineConfig, PoolConfig
from craze.store.paths import craze_dir
from craze.system.files import os_error_text
from craze.system.terminal_text import row_text
from protocol.codec import DecodeError, decode
from protocol.frozen import frozen

T = TypeVar("T")
TASK = "craze"
"""The name of a job's one task, or container."""
JOB_WORD = "job"
"""The craze command that a job runs."""
_ANSWER_SECONDS = 60


@frozen
class JobStatus:
    state: Literal["pending", "running", "ended", "missing"]
    reason: str = ""
    """In the engine's words."""
    place: str = ""
    """The allocation or the pod, while it runs."""


class Engine(ABC):
    """One pool's engine. Each method raises `Failure`, and is safe to repeat."""

    PROGRAM: ClassVar[str]
    NOTHING: ClassVar[bytes]
    """The JSON that stands for an empty answer."""

    def __init__(self, pool: PoolConfig, env: Mapping[str, str]) -> None:
        self.pool, self.env = pool, env

    @abstractmethod
    async def pinned(self) -> PoolConfig:
        """The pool, with the cluster that is chosen now named in its `args`.

        Otherwise a job would seem lost as soon as its user turned to another cluster.
        """

    @abstractmethod
    async def submit(self, job: str) -> None:
        """Submit the job. It is never restarted or moved, since its files would not follow."""

    @abstractmethod
    async def status(self, job: str) -> JobStatus: ...

    @abstractmethod
    async def remove(self, job: str) -> None: ...

    @abstractmethod
    async def job_names(self) -> list[str]: ...

    @abstractmethod
    def exec_prefix(self, place: str) -> tuple[str, ...]: ...

    @abstractmethod
    def argv(self, command: str, *words: str) -> tuple[str, ...]:
        """The command line, with the pool's `args` where the program takes them."""

    def route(self, place: str) -> MachineConfig:
        return MachineConfig(command=self.exec_prefix(place), craze=self.pool.command)

    async def run(self, command: str, *words: str, stdin: bytes = b"") -> bytes:
        with trio.move_on_after(_ANSWER_SECONDS):
            try:
                done = await trio.run_process(
                    self.argv(command, *words),
                    stdin=stdin,
                    env=self.env,
                    cwd="/",
                    capture_stdout=True,
                    capture_stderr=True,
                    check=False,
                )
            except OSError as error:
                raise Failure(f"cannot run {self.PROGRAM}: {os_error_text(error)}") from None
            if done.returncode:
                said = (done.stderr.strip() or done.stdout).decode(errors="replace")
                raise Failure(f"{self.PROGRAM}: {one_line(said) or 'it failed'}")
            return done.stdout
        raise Failure(f"{self.PROGRAM} gave no answer in {_ANSWER_SECONDS} s")

    async def ask(self, answer: type[T], command: str, *words: str) -> T:
        try:
            return decode(answer, await self.run(command, *words) or self.NOTHING)
        except DecodeError as error:
            raise Failure(f"the answer of {self.PROGRAM} cannot be read: {error}") from None


def engine_of(pool: PoolConfig, env: Mapping[str, str]) -> Engine:
    from craze.client.pools.kubernetes import Kubernetes
    from craze.client.pools.nomad import Nomad

    return Nomad(pool, env) if pool.engine == "nomad" else Kubernetes(pool, env)


def own_prefix() -> str:
    """How the names of this craze directory's jobs begin. Others may share the cluster."""
    owner = hashlib.sha256(os.fsencode(f"{socket.gethostname()} {craze_dir()}"))
    return f"craze-{owner.hexdigest()[:8]}-"


def new_job_name(short_id: str) -> str:
    return f"{own_prefix()}{short_id}-{secrets.token_hex(4)}"


def one_line(text: str) -> str:
    return row_text(" ".join(text.split()), 400)
