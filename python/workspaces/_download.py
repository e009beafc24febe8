"""An answer that is read as it arrives. If it breaks off, reading raises `Unavailable`."""

import io
from collections.abc import AsyncIterator
from typing import Any

import httpx

from ._request import unreachable
from .errors import Unavailable


class _Answer:
    _response: httpx.Response

    @property
    def change(self) -> int:
        """For a file: the project's change when it was read. Pass it as `base` to merge what you write back."""
        return int(self._response.headers["ws-change"])

    @property
    def etag(self) -> str:
        """For a file: pass it as `if_match` to write only if nobody else has."""
        return str(self._response.headers["etag"])


class _Body(io.RawIOBase):
    def __init__(self, response: httpx.Response) -> None:
        self._pieces, self._left = response.iter_bytes(), memoryview(b"")
        self._is_broken = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # After any exception the pieces just end, which must not look like the end of the file.
        if self._is_broken:
            raise Unavailable("the download was interrupted", "open it again")
        self._is_broken = True
        try:
            self._left = self._left or memoryview(next(self._pieces, b""))
        except httpx.RequestError as failure:
            raise unreachable(failure) from failure
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        self._is_broken = False
        return count


class Download(io.BufferedReader, _Answer):
    """A binary file that cannot seek. To read a zip from it, copy it to a real file first."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(_Body(response), 1 << 16)
        self._response = response


class AsyncDownload(_Answer):
    """`async for` gives its pieces."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._response.aiter_bytes():
                yield piece
        except httpx.RequestError as failure:
            raise unreachable(failure) from failure

    async def read(self) -> bytes:
        return b"".join([piece async for piece in self])
