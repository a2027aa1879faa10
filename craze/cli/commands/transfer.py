"""`craze transfer`: answer one request of the craze on another machine."""

from craze.errors import Failure
from craze.system.stdio import read_all, write_stdout
from craze.tasks.transfer_server import answer
from protocol.codec import DecodeError, decode, encode
from protocol.text import MIB
from protocol.transfer import TransferRequest


async def transfer() -> None:
    try:
        request: TransferRequest = decode(TransferRequest, await read_all(limit=32 * MIB))
    except DecodeError as error:
        raise Failure(f"this craze cannot read the request, and may be too old: {error}") from None
    await write_stdout(encode(await answer(request)) + b"\n")
