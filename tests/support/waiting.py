"""Waiting for a condition, and for a process to go."""

import asyncio

import psutil


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


def alive(pid):
    """An orphan that has ended stays a zombie in a container with no init."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
