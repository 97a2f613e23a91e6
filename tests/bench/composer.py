"""Composes a note from a folder of generations, with whichever version of the keeper is on PYTHONPATH."""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

from keeper_core.gateway.messages import Message
from tests.lab.notes import Desk


async def main(session, repeats):
    newest, *earlier = sorted(session.glob("*/transcript.jsonl"), reverse=True)

    async def timed(transcript, *before):
        start = time.process_time()
        with transcript.open("rb") as lines:
            note = await desk.text(map(Message.from_line, lines), earlier=before)
        return time.process_time() - start, note

    with tempfile.TemporaryDirectory() as folder:
        desk, times = Desk(Path(folder)), []
        first, note = await timed(newest, *earlier)
        cache = session / "lasting.json"
        if repeats > 1 and cache.exists():  # as a rollover finds it: one generation behind
            await timed(*earlier)
        as_found = cache.read_bytes() if cache.exists() else None
        for _ in range(repeats - 1):
            if as_found:
                cache.write_bytes(as_found)
            times.append((await timed(newest, *earlier))[0])
    print(json.dumps({"note": note, "first_seconds": first, "seconds": min(times, default=first)}))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
