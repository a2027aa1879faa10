import trio
from trio.testing import assert_checkpoints

from actors import Latest, open_tasks


async def test_a_slow_follower_skips_to_the_newest_and_holds_nobody_up(autojump_clock):
    latest, quick, slow = Latest(0), [0], [0]

    async def follow(seen, pause):
        while True:
            seen.append(await latest.wait_past(seen[-1]))
            await trio.sleep(pause)

    async with open_tasks() as tasks:
        tasks.start_soon(follow, quick, 0)
        tasks.start_soon(follow, slow, 10)
        for value in (1, 2, 2, 3):
            await trio.sleep(1)
            latest.publish(value)
        await trio.sleep(100)
    assert (quick, slow, latest.value) == ([0, 1, 2, 3], [0, 1, 3], 3)


async def test_a_value_that_already_holds_is_still_a_checkpoint():
    with assert_checkpoints():
        assert await Latest(4).wait_for(lambda value: value > 3) == 4
