"""A prompt from a page to a saved session, through a real server."""

import json
import os
import signal
from contextlib import closing

import pytest

from craze.store.registry import live_hosts
from tests.support.waiting import wait_until
from tests.web.paired_client import Web


@pytest.mark.long
def test_the_page_is_told_when_the_host_dies_before_it_is_ready(world):
    world.config('provider = "fake"\n[agents.fake]\ncommand = ["craze-fake-agent"]\n')
    session = json.loads(world.run("craze", "new", "--wait", "--json", "hi").stdout)["session"]
    world.run("craze", "stop", session)
    wait_until(lambda: not live_hosts(), "the host's end")
    world.program("craze-fake-agent", "#!/bin/sh\nexec sleep 600\n")
    with closing(Web(world)) as web, web.open(session) as page:
        page.send(action := page.prompt_action("again"))
        wait_until(lambda: world.processes("sleep 600"), "the agent")
        [host] = wait_until(lambda: [each for each in live_hosts() if each.socket], "its host")
        os.kill(host.pid, signal.SIGKILL)
        assert "before it was ready" in page.answer_to(action)["error"]
