"""Runs until it is stopped. Sessions expire after a second and a half."""

import asyncio
import itertools

sessions = {}
background = set()


async def serve(user):
    sessions[user] = bytearray(b"s" * 50000)
    try:
        await asyncio.sleep(1.5)
    finally:
        del sessions[user]


async def main():
    for user in itertools.count():
        task = asyncio.create_task(serve(user))
        background.add(task)
        task.add_done_callback(background.discard)
        await asyncio.sleep(0.008)


asyncio.run(main())
