"""Commands run in the test's own process, which costs next to nothing."""

import inspect
import json
import time

import pytest
import trio

from craze.cli.parser import parse
from craze.errors import Failure


class Craze:
    def __init__(self, capfd):
        self._capfd, self.stderr = capfd, ""

    def __call__(self, *words):
        """What the command prints."""
        call, _ = parse([str(word) for word in words])
        trio.run(call) if inspect.iscoroutinefunction(call) else call()
        stdout, self.stderr = self._capfd.readouterr()
        return stdout

    def json(self, *words):
        return json.loads(self(words[0], "--json", *words[1:]))

    def refusal(self, *words):
        with pytest.raises(Failure) as caught:
            self(*words)
        return str(caught.value)

    def snippets(self, *words):
        return [hit["snippet"] for hit in self.json("search", *words)["results"]]


@pytest.fixture
def craze(capfd, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield Craze(capfd)
    time.tzset()
