import gc
import tracemalloc

from craze.llm.api import request_encoder
from tests.agents.native.scripted import NativeHome
from tests.support.model_server import ModelServer, Reply


async def test_the_bytes_of_a_request_do_not_wait_for_the_garbage_collector(home, tmp_path):
    def held_by_the_encoder():
        ours = tracemalloc.Filter(True, request_encoder.__file__)
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    native_home = NativeHome(home, tmp_path)
    with ModelServer() as server:
        server.configure(home / ".craze", settings={"compaction": {"tail_tokens": 1}})
        server.otherwise = Reply("The goal is to fix the parser. " * 20)
        async with native_home.open(scripted=False) as session:
            await session.turn("x" * 200_000)
            gc.disable()
            tracemalloc.start()
            try:
                for prompt in ("one", "two", "three", "/compact", "four"):
                    assert (await session.turn(prompt)).error is None
                assert 0 < held_by_the_encoder() < 100_000
            finally:
                tracemalloc.stop()
                gc.enable()
