"""Writing a method once for both styles. It returns what is to be done, and its class does that."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import wraps
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, TypeVar, overload

from ._download import AsyncDownload, Download
from ._programs import Command
from ._request import Pages, Request

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Its methods return when they are done."""


class Awaiting:
    """Its methods are awaited."""


class _Method:
    performer: ClassVar[str]

    def __init__(self, describe: Callable[..., object]) -> None:
        self.describe = describe

    def bind(self, owner: object) -> Any:
        if owner is None:
            return self.describe
        describe = self.describe.__get__(owner)
        return wraps(describe)(lambda *args, **named: getattr(owner, self.performer)(describe(*args, **named)))


class operation(_Method, Generic[P, T]):
    performer = "_perform"

    def __init__(self, describe: Callable[Concatenate[Any, P], Request[T] | Command[T]]) -> None:
        super().__init__(describe)

    @overload
    def __get__(self, owner: Blocking, _: object) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: Awaiting, _: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: object, _: object) -> Any:
        return self.bind(owner)


class listing(_Method, Generic[P, T]):
    performer = "_list"

    def __init__(self, describe: Callable[Concatenate[Any, P], Pages[T]]) -> None:
        super().__init__(describe)

    @overload
    def __get__(self, owner: Blocking, _: object) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, owner: Awaiting, _: object) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, owner: object, _: object) -> Any:
        return self.bind(owner)


class download(_Method, Generic[P]):
    performer = "_download"

    def __init__(self, describe: Callable[Concatenate[Any, P], Request[bytes]]) -> None:
        super().__init__(describe)

    @overload
    def __get__(self, owner: Blocking, _: object) -> Callable[P, AbstractContextManager[Download]]: ...
    @overload
    def __get__(self, owner: Awaiting, _: object) -> Callable[P, AbstractAsyncContextManager[AsyncDownload]]: ...
    def __get__(self, owner: object, _: object) -> Any:
        return self.bind(owner)
