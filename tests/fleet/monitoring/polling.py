"""Waiting on the real clock, for actors whose work goes through threads and processes."""

import trio

from tests.support.waiting import DEADLINE


async def until(condition):
    with trio.fail_after(DEADLINE):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.01)


async def prompted(scripted, count):
    await until(lambda: len(scripted.script.prompts) >= count)
    return scripted.script.prompts[count - 1]
