"""A client that attaches to every host as soon as it is listed, and remembers what it is shown."""

import json
import threading
from contextlib import suppress

from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_until

_POLL_SECONDS = 0.02


def entries(home):
    """The registry as it lies, dead hosts included. Unlike craze's reader, this sweeps nothing."""
    found = []
    for path in home.glob(".cache/craze/hosts/*.json"):
        with suppress(FileNotFoundError):
            found.append(json.loads(path.read_bytes()))
    return found


class ObservedRun:
    """What was seen of one run of a session."""

    def __init__(self, entry):
        self.entry = entry
        self.events = {}
        self.last_seq = 0
        self.told_of_journal = False
        self.is_watching = True

    def watch(self):
        # A host may be killed, or refuse because it is stopping, at any point of this.
        with suppress(OSError, AssertionError), SocketClient(self.socket, patience=None) as client:
            session = self.entry["crazeSessionId"]
            attached = client.call("session.attach", sessionId=session, when="now")
            self._note(attached["after"]["seq"], attached)
            # A host whose start failed leaves with its last client, so that a load can try again.
            has_failed = attached["ready"] and self._start_failed(session)
            while not has_failed and (told := client.read())["method"] != "reset":
                has_failed = told["method"] == "ready" and told["params"]["startFailed"]
                if told["method"] == "event":
                    self._note(told["params"]["seq"], told["params"]["event"])
                    self.events[told["params"]["seq"]] = told["params"]["event"]
                client.heard.clear()
        self.is_watching = False

    @property
    def socket(self):
        return self.entry["socket"]

    def _start_failed(self, session):
        with SocketClient(self.socket, patience=None) as client:
            return client.call("session.state", sessionId=session)["startFailed"]

    def _note(self, seq, shown):
        self.told_of_journal |= "journal off" in str(shown)
        self.last_seq = seq


class Observer:
    def __init__(self, home):
        self.runs = {}
        """By incarnation."""
        self._home = home
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._look_for_hosts, daemon=True)
        self._thread.start()

    def saw(self, text):
        return any(
            text in str(event)
            for run in list(self.runs.values())
            for event in run.events.copy().values()
        )

    def wait_for(self, text):
        wait_until(lambda: self.saw(text), f"{text!r} in an event")

    def close(self):
        self._done.set()
        self._thread.join()

    def _look_for_hosts(self):
        known = set()
        while not self._done.wait(_POLL_SECONDS):
            for entry in entries(self._home):
                if entry["incarnation"] not in known:
                    known.add(entry["incarnation"])
                    run = self.runs[entry["incarnation"]] = ObservedRun(entry)
                    threading.Thread(target=run.watch, daemon=True).start()
