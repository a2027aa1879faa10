import gc
import tracemalloc

from tests.support.model_server import ModelServer, Reply


async def test_the_bytes_of_a_request_do_not_wait_for_the_garbage_collector(rig):
    def held_by_the_wire():
        ours = tracemalloc.Filter(True, "*/native/wire/history.py")
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    with ModelServer() as server:
        server.configure(rig.home / ".craze", settings={"compaction": {"tail_tokens": 1}})
        server.otherwise = Reply("The goal is to fix the parser. " * 20)
        async with rig.open(scripted=False) as session:
            await session.turn("x" * 200_000)
            gc.disable()
            tracemalloc.start()
            try:
                for prompt in ("one", "two", "three", "/compact", "four"):
                    assert (await session.turn(prompt)).error is None
                assert held_by_the_wire() < 100_000
            finally:
                tracemalloc.stop()
                gc.enable()
