"""An attached folder, through `wsctl`."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from ._both import Awaiting, Blocking, operation
from ._programs import Command
from .errors import Invalid, NotSaved
from .types import Claim, Status, Waited

T = TypeVar("T")
LargeFiles = Literal["fetch", "on-open"]
StrPath = str | os.PathLike[str]


def _time(flag: str, seconds: float | None) -> list[str]:
    return [] if seconds is None else [f"--{flag}={round(seconds * 1000)}ms"]


class _Folder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).resolve()
        #: For a program that you start in the folder: with it large files open, and it has no WS_TOKEN.
        self.env = {name: value for name, value in os.environ.items() if name not in ("WS_TOKEN", "WS_TOKEN_FILE")}

    def _wsctl(self, *arguments: str) -> Command[Any]:
        return Command([f"-C={self.path}", *arguments])

    def _attach(self, project: str, variables: dict[str, str], only: Sequence[str], large: LargeFiles) -> Command[Any]:
        if large not in ("fetch", "on-open"):
            raise Invalid(f"large_files cannot be {large!r}", "give 'fetch' or 'on-open'")
        # This process runs without the library that fetches on open, so it would read a pointer as if it were the file.
        options = ["--hydrate=**"] if large == "fetch" else []
        options += [f"--only={part}" for part in ([only] if isinstance(only, str) else only)]
        return Command(["attach", *options, "--", project, str(self.path)], variables)

    def _detach(self) -> Command[Any]:
        """If the sidecar is gone, nobody can tell what it has saved."""
        return replace(self._wsctl("detach"), failure=NotSaved)

    def _take(self, names: Sequence[str], wait: float, ttl: float) -> Command[Claim]:
        which = ["--", *names] if len(names) == 1 else [f"--any={name}" for name in names]
        return self._wsctl("claim", *_time("wait", wait), *_time("ttl", ttl), *which)

    @operation
    def status(self) -> Command[Status]:
        return self._wsctl("status")

    @operation
    def sync(self, message: str | None = None, *, timeout: float = 60, strict: bool = False) -> Command[Status]:
        """Saves, and brings in others' work. With `strict`, a conflict copy raises `Conflict`."""
        options = ([f"--message={message}"] if message else []) + (["--strict"] if strict else [])
        return self._wsctl("sync", *_time("timeout", timeout), *options)

    @operation
    def wait(self, pattern: str, *, changed: bool = False, timeout: float | None = None) -> Command[Waited]:
        """Until a file, a folder or a glob's match is here; with `changed`, until someone else changes it."""
        return self._wsctl("wait", *_time("timeout", timeout), *(["--changed"] if changed else []), "--", pattern)

    @operation
    def hydrate(self, *patterns: str) -> Command[dict[str, Any]]:
        """Fetches large files, for a folder that was attached with `large_files="on-open"`."""
        return self._wsctl("hydrate", "--", *patterns)


class Folder(_Folder, Blocking):
    def _perform(self, command: Command[T]) -> T:
        return command.run()

    @contextmanager
    def claim(self, *names: str, wait: float = 0, ttl: float = 30) -> Iterator[str]:
        """Holds the first of the names that is free, and saves before it gives that back.

        It raises `Conflict` if others have them all, and on leaving if the claim was lost.
        """
        name = self._take(names, wait, ttl).run()["name"]
        try:
            yield name
        finally:
            self._wsctl("release", "--", name).run()


class AsyncFolder(_Folder, Awaiting):
    async def _perform(self, command: Command[T]) -> T:
        return await command.run_async()

    @asynccontextmanager
    async def claim(self, *names: str, wait: float = 0, ttl: float = 30) -> AsyncIterator[str]:
        """As `Folder.claim`."""
        name = (await self._take(names, wait, ttl).run_async())["name"]
        try:
            yield name
        finally:
            await self._wsctl("release", "--", name).run_async()
