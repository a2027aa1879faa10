import pytest
import trio

from actors import fan_out


async def nap(seconds):
    await trio.sleep(seconds)
    return 12 // seconds


@pytest.mark.parametrize(("limit", "took"), [(1, 10), (2, 6), (9, 4)])
async def test_results_keep_the_order_of_the_items(limit, took, autojump_clock):
    assert await fan_out(nap, iter([4, 1, 2, 3]), limit=limit) == [3, 12, 6, 4]
    assert trio.current_time() == took


async def test_no_items(autojump_clock):
    assert await fan_out(nap, [], limit=2) == []


async def test_an_error_cancels_the_rest(autojump_clock):
    with pytest.RaisesGroup(ZeroDivisionError):
        await fan_out(nap, [9, 1, 0, 9], limit=2)
    assert trio.current_time() == 1


async def test_a_limit_that_would_run_nothing_is_refused(autojump_clock):
    with pytest.raises(ValueError, match="at least 1"):
        await fan_out(nap, [1], limit=0)
