"""Kubernetes as a pool's engine: a session is a Job with one pod."""

from dataclasses import field, replace

from craze.client.pools.engine import JOB_WORD, TASK, Engine, JobStatus, one_line
from craze.store.config_tables import PoolConfig
from protocol.codec import encode, member
from protocol.frozen import frozen

_MANAGER = "app.kubernetes.io/managed-by"
_KEPT_SECONDS = 24 * 3600
"""How long Kubernetes keeps an ended Job that no hub has removed."""


@frozen
class _Cause:
    """An event, a condition or a container's state."""

    reason: str = ""
    message: str = ""
    type: str = ""
    status: str = ""
    exit_code: int | None = None


@frozen
class _ContainerState:
    waiting: _Cause | None = None
    running: _Cause | None = None
    terminated: _Cause | None = None


@frozen
class _Container:
    name: str
    state: _ContainerState = field(default_factory=_ContainerState)


@frozen
class _Status:
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: tuple[_Cause, ...] = ()
    container_statuses: tuple[_Container, ...] = ()


@frozen
class _Metadata:
    name: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str = ""


@frozen
class KubeObject:
    """A pod or a Job."""

    metadata: _Metadata = field(default_factory=_Metadata)
    status: _Status = field(default_factory=_Status)


@frozen
class _Objects:
    items: tuple[KubeObject, ...] = ()


@frozen
class _Events:
    items: tuple[_Cause, ...] = ()


@frozen
class _Context:
    namespace: str = ""


@frozen
class _NamedContext:
    context: _Context


@frozen
class _KubeConfig:
    contexts: tuple[_NamedContext, ...] = ()
    current: str = member("", name="current-context")


class Kubernetes(Engine):
    PROGRAM, NOTHING = "kubectl", b"{}"

    def argv(self, command: str, *words: str) -> tuple[str, ...]:
        return self.PROGRAM, *self.pool.args, *command.split(), *words

    async def pinned(self) -> PoolConfig:
        """Of two flags the last counts. Inside a cluster there is no context to name."""
        if not (await self.ask(_KubeConfig, "config view", "-ojson")).contexts:
            return self.pool
        config = await self.ask(_KubeConfig, "config view", "--minify", "-ojson")
        namespace = next((each.context.namespace for each in config.contexts), "") or "default"
        flags = f"--context={config.current}", f"--namespace={namespace}"
        return replace(self.pool, args=(*flags, *self.pool.args))

    async def submit(self, job: str) -> None:
        await self.run("create", "--filename=-", stdin=encode(definition(self.pool, job)))

    async def status(self, job: str) -> JobStatus:
        if pods := await self._items("pods", f"--selector=job-name={job}"):
            return status_of_pod(min(pods, key=lambda each: each.metadata.creation_timestamp))
        found = await self.ask(KubeObject, "get job", job, "--ignore-not-found", "-ojson")
        if not found.metadata.name:
            return JobStatus("missing", "it was removed from Kubernetes")
        for condition in found.status.conditions:
            if condition.status == "True":
                is_held = condition.type == "Suspended"
                return JobStatus("pending" if is_held else "ended", _words(condition))
        # A quota refuses the pod itself, and only an event says so.
        about = f"--field-selector=involvedObject.name={job},type=Warning"
        events = (await self.ask(_Events, "get events", about, "-ojson")).items
        return JobStatus("pending", _words(events[-1]) if events else "it has no pod yet")

    async def remove(self, job: str) -> None:
        await self.run("delete job", job, "--ignore-not-found", "--wait=false")

    async def job_names(self) -> list[str]:
        jobs = await self._items("jobs", f"--selector={_MANAGER}=craze")
        return [each.metadata.name for each in jobs]

    def exec_prefix(self, place: str) -> tuple[str, ...]:
        return self.argv("exec", "--stdin", f"--container={TASK}", place, "--")

    async def _items(self, kind: str, selector: str) -> tuple[KubeObject, ...]:
        return (await self.ask(_Objects, f"get {kind}", selector, "-ojson")).items


def definition(pool: PoolConfig, job: str) -> dict[str, object]:
    memory, labels = f"{pool.memory}Mi", {_MANAGER: "craze"}
    container = {
        "name": TASK,
        "image": pool.image,
        "args": [pool.command, JOB_WORD],  # The image's entry point stays, to reap processes.
        "resources": {
            "requests": {"cpu": f"{pool.cpu}m", "memory": memory},
            "limits": {"memory": memory},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,  # An agent has no business with the cluster.
        "enableServiceLinks": False,
        "containers": [container],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": job, "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def status_of_pod(pod: KubeObject) -> JobStatus:
    status = pod.status
    own = (each.state for each in status.container_statuses if each.name == TASK)
    state = next(own, _ContainerState())
    if ended := state.terminated:
        return JobStatus("ended", f"{_words(ended)}, exit code {ended.exit_code}")
    if status.phase in ("Succeeded", "Failed"):
        return JobStatus("ended", _words(status) or "its pod ended")
    if pod.metadata.deletion_timestamp:
        return JobStatus("ended", "its pod was deleted")
    if state.running:
        return JobStatus("running", place=pod.metadata.name)
    unmet = (each for each in status.conditions if each.status == "False")
    return JobStatus("pending", _words(state.waiting or next(unmet, _Cause())) or "it is starting")


def _words(part: _Cause | _Status) -> str:
    return one_line(": ".join(filter(None, (part.reason, part.message))))
