from dataclasses import dataclass

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from actors import ActorGone, Mailbox, Reply, open_tasks


@dataclass(frozen=True)
class Halve:
    reply: Reply[int]
    number: int


async def halver(mailbox, seen):
    """Takes a second over each message."""
    with mailbox:
        async for message in mailbox:
            await trio.sleep(1)
            seen.append(message.number)
            if message.number % 2:
                message.reply.refuse(ValueError("odd"))
            else:
                message.reply.send(message.number // 2)


async def test_a_refusal_is_an_answer_and_the_actor_goes_on(autojump_clock):
    mailbox = Mailbox(0)
    async with open_tasks() as tasks:
        tasks.start_soon(halver, mailbox, [])
        with pytest.raises(ValueError, match="odd"):
            await mailbox.ref.ask(Halve, 3)
        assert await mailbox.ref.ask(Halve, 8) == 4


async def test_a_full_mailbox_holds_senders_back_and_keeps_their_order(autojump_clock):
    mailbox, seen, posted_at = Mailbox(2), [], []
    async with open_tasks() as tasks:
        tasks.start_soon(halver, mailbox, seen)
        for number in range(5):
            await mailbox.ref.tell(Halve(Reply(), number))
            posted_at.append(trio.current_time())
        await trio.sleep(10)
    assert (seen, posted_at) == ([0, 1, 2, 3, 4], [0, 0, 0, 1, 2])


async def test_a_cancelled_ask_is_acted_on_only_if_it_was_posted(autojump_clock):
    mailbox, seen = Mailbox(0), []
    async with open_tasks() as tasks:
        tasks.start_soon(halver, mailbox, seen)
        for number in (2, 4):
            with trio.move_on_after(0.25):
                await mailbox.ref.ask(Halve, number)
        assert await mailbox.ref.ask(Halve, 6) == 3
    assert seen == [2, 6]


@pytest.mark.parametrize("ending", ["returns", "crashes", "is cancelled"])
async def test_every_asker_hears_that_the_actor_ended(ending, autojump_clock):
    """One message is in hand, one in the mailbox, and one still waits to be posted."""
    mailbox, heard_at = Mailbox(1), []

    async def actor():
        with trio.move_on_after(5), mailbox:
            await anext(aiter(mailbox))
            await trio.sleep(99 if ending == "is cancelled" else 4.5)
            if ending == "crashes":
                raise OSError

    async def ask():
        with pytest.raises(ActorGone):
            await mailbox.ref.ask(Halve, 2)
        heard_at.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(ask)
        try:
            await actor()
        except OSError:
            assert ending == "crashes"
    assert heard_at == [5 if ending == "is cancelled" else 4.5] * 3


async def test_a_last_answer_outlives_the_actor(autojump_clock):
    mailbox = Mailbox(0)

    async def answer_once():
        with mailbox:
            (await anext(aiter(mailbox))).reply.send(1)

    async with open_tasks() as tasks:
        tasks.start_soon(answer_once)
        assert await mailbox.ref.ask(Halve, 2) == 1
    with pytest.raises(ActorGone):
        await mailbox.ref.ask(Halve, 2)
    with pytest.raises(ActorGone):
        await mailbox.ref.tell(Halve(Reply(), 2))


async def test_the_first_answer_reaches_every_waiter_that_stays(autojump_clock):
    reply, heard = Reply(), []

    async def wait():
        heard.append(await reply.wait())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        nursery.start_soon(wait)
        with trio.move_on_after(1):
            await wait()
        await wait_all_tasks_blocked()
        assert not reply.answered
        reply.send("first")
        reply.send("second")
        reply.refuse(OSError())
    assert heard == ["first", "first"]
