"""Kubernetes as a pool's engine: a session is a Job with one pod."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from craze.client.pools.engine import JOB_WORD, TASK, Engine, JobStatus, one_line
from craze.store.config_tables import PoolConfig
from protocol.codec import encode

_Object: TypeAlias = dict[str, Any]
_MANAGER = "app.kubernetes.io/managed-by"
_KEPT_SECONDS = 24 * 3600
"""How long Kubernetes keeps an ended Job that no hub has removed."""


class Kubernetes(Engine):
    PROGRAM = "kubectl"

    def argv(self, command: str, *words: str) -> tuple[str, ...]:
        return self.PROGRAM, *self.pool.args, *command.split(), *words

    async def pinned(self) -> PoolConfig:
        """Of two flags the last counts. Inside a cluster there is no context to name."""
        if not (await self.ask(_Object, "config view", "-ojson")).get("contexts"):
            return self.pool
        config = await self.ask(_Object, "config view", "--minify", "-ojson")
        namespace = config["contexts"][0]["context"].get("namespace") or "default"
        flags = f"--context={config['current-context']}", f"--namespace={namespace}"
        return replace(self.pool, args=(*flags, *self.pool.args))

    async def submit(self, job: str) -> None:
        await self.run("create", "--filename=-", stdin=encode(definition(self.pool, job)))

    async def status(self, job: str) -> JobStatus:
        if pods := await self._items("pods", f"--selector=job-name={job}"):
            return status_of_pod(min(pods, key=lambda each: each["metadata"]["creationTimestamp"]))
        if not (found := await self.ask(_Object, "get job", job, "--ignore-not-found", "-ojson")):
            return JobStatus("missing", "it was removed from Kubernetes")
        for condition in found.get("status", {}).get("conditions", ()):
            if condition["status"] == "True":
                is_held = condition["type"] == "Suspended"
                return JobStatus("pending" if is_held else "ended", _words(condition))
        # A quota refuses the pod itself, and only an event says so.
        about = f"--field-selector=involvedObject.name={job},type=Warning"
        events = await self._items("events", about)
        return JobStatus("pending", _words(events[-1]) if events else "it has no pod yet")

    async def remove(self, job: str) -> None:
        await self.run("delete job", job, "--ignore-not-found", "--wait=false")

    async def job_names(self) -> list[str]:
        jobs = await self._items("jobs", f"--selector={_MANAGER}=craze")
        return [each["metadata"]["name"] for each in jobs]

    def exec_prefix(self, place: str) -> tuple[str, ...]:
        return self.argv("exec", "--stdin", f"--container={TASK}", place, "--")

    async def _items(self, kind: str, selector: str) -> list[_Object]:
        return list((await self.ask(_Object, f"get {kind}", selector, "-ojson")).get("items", ()))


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


def status_of_pod(pod: Mapping[str, Any]) -> JobStatus:
    status = pod.get("status", {})
    states = {each["name"]: each.get("state", {}) for each in status.get("containerStatuses", ())}
    state = states.get(TASK, {})
    if ended := state.get("terminated"):
        return JobStatus("ended", f"{_words(ended)}, exit code {ended.get('exitCode')}")
    if status.get("phase") in ("Succeeded", "Failed"):
        return JobStatus("ended", _words(status) or "its pod ended")
    if pod["metadata"].get("deletionTimestamp"):
        return JobStatus("ended", "its pod was deleted")
    if "running" in state:
        return JobStatus("running", place=pod["metadata"]["name"])
    unmet = (each for each in status.get("conditions", ()) if each["status"] == "False")
    return JobStatus("pending", _words(state.get("waiting") or next(unmet, {})) or "it is starting")


def _words(part: Mapping[str, Any]) -> str:
    return one_line(": ".join(filter(None, (part.get("reason"), part.get("message")))))
