"""Reads a response's body. aiohttp alone would lose the end of one that breaks off, or wait for it in vain."""

import aiohttp


async def next_chunk(response: aiohttp.ClientResponse) -> bytes:
    """Empty at the end. What arrived before a connection broke comes first, and then the error."""
    content = response.content
    if content.exception() and (held := content._read_nowait(-1)):  # every public read raises at once
        return held
    try:
        return await content.readany()
    except RuntimeError:
        raise aiohttp.ClientPayloadError from None


def is_abandoned(response: aiohttp.ClientResponse) -> bool:
    """On broken chunking, aiohttp closes the connection and does not tell the reader."""
    content, connection = response.content, response.connection
    return not (content.is_eof() or content.exception() or (connection and connection.transport))
