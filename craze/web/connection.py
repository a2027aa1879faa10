"""One paired page's connection."""

from starlette.websockets import WebSocket


async def run_connection(socket: WebSocket) -> None:
    async for _ in socket.iter_text():
        pass
