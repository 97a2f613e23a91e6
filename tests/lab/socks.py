"""A SOCKS5 proxy on loopback that leads every name to one port there, and records the names."""

import asyncio
from contextlib import asynccontextmanager, suppress


async def pour(source, sink):
    with suppress(OSError):
        while chunk := await source.read(2**16):
            sink.write(chunk)
            await sink.drain()
    sink.close()


@asynccontextmanager
async def socks_proxy(port):
    """Gives its URL, and the list of hosts that it was asked for."""
    hosts = []

    async def serve(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        name_length = (await reader.readexactly(5))[4]
        hosts.append((await reader.readexactly(name_length + 2))[:-2].decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"socks5h://127.0.0.1:{server.sockets[0].getsockname()[1]}", hosts
