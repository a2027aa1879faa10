import time

import pytest
import trio.testing

from craze.agents.interface import TurnEnded
from craze.agents.native.loop.retries import RetryPolicy
from craze.llm.api.messages import ModelError
from craze.store.config import Config
from protocol.control.events import NoticeEvent
from tests.agents.native.scripted import fails


def error(kind, retryable=True, **more):
    return ModelError(f"Test: {kind}", kind, retryable=retryable, **more)


@pytest.mark.parametrize(
    ("failure", "had_output", "may_park", "expected"),
    [
        (error("server"), False, True, [("retry", 5), ("retry", 10), ("retry", 20), None]),
        (error("timeout"), True, True, [("retry", 5)]),
        (error("server", resets_in=900), False, True, [("retry", 5)]),
        (error("rate_limit"), True, True, [None]),
        (error("rate_limit", resets_in=7), False, True, [("retry", 7)] * 3 + [("limit", 7)]),
        (error("rate_limit", resets_in=7), False, False, [("retry", 7)] * 3 + [None]),
        (error("rate_limit", resets_in=900), False, True, [("limit", 900)] * 8 + [None]),
        (error("rate_limit", resets_in=900), False, False, [None]),
        (error("quota", False, resets_in=30), False, True, [("limit", 30)]),
        (error("quota", False, resets_in=1e12), False, True, [None]),
        (error("quota", False), False, True, [None]),
        (error("bad_request", False), False, True, [None]),
    ],
)
def test_what_follows_a_failure(failure, had_output, may_park, expected):
    policy = RetryPolicy(3, may_park)
    waits = [policy.after(failure, had_output=had_output) for _ in expected]
    assert [wait and (wait.kind, wait.seconds) for wait in waits] == expected


async def sit_out(session, clock, seconds):
    """The next notice, having checked that its wait takes exactly this long."""
    notice = (await session.next(NoticeEvent)).notice
    asked = len(session.model.requests)
    await trio.testing.wait_all_tasks_blocked()
    clock.jump(seconds - 0.5)
    await trio.testing.wait_all_tasks_blocked()
    assert len(session.model.requests) == asked
    clock.jump(0.5)
    return notice


async def test_a_stream_that_goes_silent_is_retried_visibly(session, mock_clock):
    await session.begin("hi", fails(error("timeout"), after="Hé"), "Hello")
    notice = await sit_out(session, mock_clock, 5)
    assert (notice.kind, notice.retracts) == ("retry", 3)
    assert notice.text == "Test: timeout; retry 1 of 3 in 5s; its partial reply is dropped"
    assert await session.ended() == TurnEnded("end_turn")
    await session.turn("more", "ok")
    assert session.model.said == ["hi", "Hello", "more"]


async def test_retries_can_be_switched_off(native_home):
    async with native_home.open(config=Config(provider_retries=0)) as session:
        assert (await session.turn("hi", fails(error("server")))).error.message == "Test: server"


async def test_a_limit_goes_to_the_session_with_its_reset_and_the_prompt_is_kept(session):
    began = time.time()
    ending = await session.turn("hi", fails(error("quota", False, resets_in=7200)))
    assert began + 7200 <= ending.limit.resets_at <= time.time() + 7200
    assert await session.turn("go on", "Hello") == TurnEnded("end_turn")
    assert [each.text for each in session.model.requests[-1].messages] == ["hi", "go on"]


async def test_an_unpaid_bill_is_no_usage_limit(session):
    assert (await session.turn("hi", fails(error("quota", False, status=402)))).limit is None


async def test_a_one_shot_run_does_not_park(native_home):
    async with native_home.open(interactive=False) as session:
        ending = await session.turn("hi", fails(error("rate_limit", resets_in=7200)))
    assert ending.error.message == "Test: rate_limit; try again in 2h00m"
