"""Request bodies, read as they arrive and never past a limit."""

from collections.abc import AsyncIterator

from fastapi import HTTPException, Request


async def pieces(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"the body is larger than this route's limit of {max_bytes:,} bytes")
    if int(request.headers.get("Content-Length", 0)) > max_bytes:
        raise too_large
    size = 0
    async for piece in request.stream():
        size += len(piece)
        if size > max_bytes:
            raise too_large
        yield piece
