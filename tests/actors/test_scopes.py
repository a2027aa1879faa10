from functools import partial

import pytest
import trio

from actors import move_on_when, open_tasks


async def fail(error):
    raise error


async def test_tasks_end_with_the_body(autojump_clock):
    async with open_tasks() as tasks:
        tasks.start_soon(trio.sleep_forever)
        await trio.sleep(1)
    assert (trio.current_time(), tasks.child_tasks) == (1, frozenset())


@pytest.mark.parametrize("in_body", [False, True])
@pytest.mark.parametrize("kind", [OSError, SystemExit, KeyboardInterrupt])
async def test_a_lone_error_comes_out_bare(kind, in_body, autojump_clock):
    async def block():
        async with open_tasks() as tasks:
            tasks.start_soon(trio.sleep_forever)
            if in_body:
                raise kind
            tasks.start_soon(fail, kind)
            await trio.sleep_forever()

    with pytest.raises(kind) as raised:
        await block()
    assert not isinstance(raised.value.__context__, BaseExceptionGroup)


async def test_several_errors_stay_a_group(autojump_clock):
    with pytest.RaisesGroup(OSError, KeyError):
        async with open_tasks() as tasks:
            tasks.start_soon(fail, OSError)
            tasks.start_soon(fail, KeyError)
            await trio.sleep_forever()


async def test_an_outer_cancel_passes_through(autojump_clock):
    with trio.move_on_after(1) as outer:
        async with open_tasks() as tasks:
            tasks.start_soon(trio.sleep_forever)
            await trio.sleep_forever()
    assert outer.cancelled_caught


async def test_an_error_that_meets_a_cancellation_is_still_bare():
    async def fail_as_cancelled():
        with trio.CancelScope() as outer:
            async with open_tasks() as tasks:
                tasks.start_soon(trio.sleep_forever)
                outer.cancel()
                with trio.CancelScope(shield=True):
                    await trio.sleep(0.001)
                raise KeyError

    with pytest.raises(KeyError):
        await fail_as_cancelled()


@pytest.mark.parametrize(("work", "cut_short", "ends_at"), [(1, False, 1), (9, True, 5)])
async def test_a_block_moves_on_when_the_wait_returns(autojump_clock, work, cut_short, ends_at):
    async with move_on_when(partial(trio.sleep, 5)) as scope:
        await trio.sleep(work)
    assert (scope.cancelled_caught, trio.current_time()) == (cut_short, ends_at)


async def test_an_error_of_the_wait_ends_the_block_and_comes_out_bare():
    async def fail():
        raise KeyError

    with pytest.raises(KeyError):
        async with move_on_when(fail):
            await trio.sleep_forever()
