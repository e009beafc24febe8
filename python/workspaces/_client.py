"""Sending the API's requests, in both styles."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar

import httpx
from typing_extensions import Self

from ._api import Api
from ._both import Awaiting, Blocking
from ._credentials import find_server, find_token
from ._download import AsyncDownload, Download
from ._folder import AsyncFolder, Folder, LargeFiles, StrPath
from ._request import Pages, Request, given
from .errors import Error

T = TypeVar("T")
PIECE = 1 << 18


def _pieces(content: Any) -> Iterator[bytes]:
    """From where a file stands now. httpx would announce its whole size."""
    return iter(partial(content.read, PIECE), b"") if hasattr(content, "read") else iter(content)


async def _from_thread(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece


class _Client(Api):
    def __init__(
        self, server: str | None = None, token: str | None = None, *, timeout: float = 60, retries: int = 5
    ) -> None:
        """The server and the token are by default those that `wsctl` would use. `timeout` is for a silence."""
        self.server = find_server(server)
        self._token = find_token(self.server, token)
        self._timeout, self._retries = timeout, retries
        trust = ssl.create_default_context()
        if authority := os.environ.get("WS_CA_FILE"):
            trust.load_verify_locations(authority)
        self._connect(
            base_url=f"{self.server}/api/v1", headers={"Authorization": f"Bearer {self._token}"}, verify=trust
        )

    def _connect(self, **options: Any) -> None:
        raise NotImplementedError

    def _parts(self, request: Request[Any]) -> dict[str, Any]:
        timeout = httpx.Timeout(self._timeout, read=self._timeout + request.wait)
        parts = given(params=request.query, json=request.body, headers=request.headers, timeout=timeout)
        return {"method": request.method, "url": request.route, **parts}

    def _variables(self, session: str | None) -> dict[str, str]:
        return given(WS_SERVER=self.server, WS_TOKEN=self._token, WS_SESSION=session)


class Client(_Client, Blocking):
    def _connect(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def attach(
        self,
        project: str,
        path: StrPath,
        *,
        session: str | None = None,
        only: Sequence[str] = (),
        large_files: LargeFiles = "fetch",
    ) -> Iterator[Folder]:
        """Keeps a folder in step with the project. Leaving saves, and raises `NotSaved` unless all is saved.

        With `large_files="on-open"`, a large file is fetched only when a program that runs with `folder.env` opens it.
        This process then reads a pointer in its place, until it calls `folder.hydrate`.
        """
        folder = Folder(path)
        try:
            folder._attach(project, self._variables(session), only, large_files).run()
        except KeyboardInterrupt:
            with suppress(Error):
                folder._detach().run()
            raise
        try:
            folder.env |= folder._wsctl("env").run()
            yield folder
        finally:
            folder._detach().run()

    def _send(self, request: Request[Any], stream: bool) -> httpx.Response:
        content: Any = request.content if request.can_resend else _pieces(request.content)
        tries = count()
        while True:
            failure: httpx.Response | httpx.RequestError
            try:
                failure = self._http.send(
                    self._http.build_request(**self._parts(request), content=content), stream=stream
                )
                if failure.is_success:
                    return failure
                failure.read()
            except httpx.RequestError as error:
                failure = error
            time.sleep(request.pause_after(failure, next(tries), self._retries))

    def _perform(self, request: Request[T]) -> T:
        return request.result(self._send(request, stream=False))

    def _list(self, pages: Pages[T] | None) -> Iterator[T]:
        while pages:
            page = self._perform(pages.request)
            yield from page["items"]
            pages = pages.after(page)

    @contextmanager
    def _download(self, request: Request[bytes]) -> Iterator[Download]:
        with closing(self._send(request, stream=True)) as response, Download(response) as file:
            yield file


class AsyncClient(_Client, Awaiting):
    """`Client` for asyncio."""

    def _connect(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @asynccontextmanager
    async def attach(
        self,
        project: str,
        path: StrPath,
        *,
        session: str | None = None,
        only: Sequence[str] = (),
        large_files: LargeFiles = "fetch",
    ) -> AsyncIterator[AsyncFolder]:
        """As `Client.attach`."""
        folder = AsyncFolder(path)
        attaching = asyncio.ensure_future(
            folder._attach(project, self._variables(session), only, large_files).run_async()
        )
        try:
            await asyncio.shield(attaching)
        except asyncio.CancelledError:
            # Its sidecar would outlive a killed wsctl.
            with suppress(Error):
                await attaching
                await folder._detach().run_async()
            raise
        try:
            folder.env |= await folder._wsctl("env").run_async()
            yield folder
        finally:
            await folder._detach().run_async()

    async def _send(self, request: Request[Any], stream: bool) -> httpx.Response:
        content: Any = request.content
        if not request.can_resend and not isinstance(content, AsyncIterable):
            content = _from_thread(_pieces(content))
        tries = count()
        while True:
            failure: httpx.Response | httpx.RequestError
            try:
                built = self._http.build_request(**self._parts(request), content=content)
                failure = await self._http.send(built, stream=stream)
                if failure.is_success:
                    return failure
                await failure.aread()
            except httpx.RequestError as error:
                failure = error
            await asyncio.sleep(request.pause_after(failure, next(tries), self._retries))

    async def _perform(self, request: Request[T]) -> T:
        return request.result(await self._send(request, stream=False))

    async def _list(self, pages: Pages[T] | None) -> AsyncIterator[T]:
        while pages:
            page = await self._perform(pages.request)
            for item in page["items"]:
                yield item
            pages = pages.after(page)

    @asynccontextmanager
    async def _download(self, request: Request[bytes]) -> AsyncIterator[AsyncDownload]:
        async with aclosing(await self._send(request, stream=True)) as response:
            yield AsyncDownload(response)
