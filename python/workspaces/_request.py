"""One request to the JSON API, and what follows from its answer. Nothing here sends anything."""

import random
from collections.abc import AsyncIterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any, Generic, TypeVar
from urllib.parse import quote

import httpx

from .errors import BY_CODE, Error, Invalid, Unavailable

T = TypeVar("T")
Content = bytes | bytearray | memoryview | str | IO[bytes] | Iterator[bytes] | AsyncIterable[bytes]

FIRST_PAUSE = 0.2
LONGEST_PAUSE = 60.0
BUSY = {502, 503, 504}


def route(*parts: str | int) -> str:
    if "" in parts:
        raise Invalid("a name, or a part of a path, is empty", "give paths from the project's root, as in docs/plan.md")
    # httpx would take `..` as a step up, to another route.
    return "".join(
        "/" + ("%2E" * len(str(part)) if part in (".", "..") else quote(str(part), safe="")) for part in parts
    )


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Request(Generic[T]):
    """`T` is what its answer holds."""

    method: str
    route: str
    query: dict[str, Any] = field(default_factory=dict)
    body: dict[str, Any] | None = None
    content: Content | None = None
    headers: dict[str, str] = field(default_factory=dict)
    #: Doing it twice comes to the same as doing it once. That goes without saying for a GET.
    is_repeatable: bool = False
    #: How many seconds the server may wait before it answers.
    wait: float = 0
    answers_bytes: bool = False

    @property
    def can_resend(self) -> bool:
        """A stream is used up by one try."""
        return self.content is None or isinstance(self.content, bytes | str)

    def result(self, response: httpx.Response) -> T:
        result: Any = response.content if self.answers_bytes else response.json() if response.content else None
        return result  # type: ignore[no-any-return]

    def pause_after(self, failure: httpx.Response | httpx.RequestError, tried: int, retries: int) -> float:
        """The seconds until the next try. Raises the failure if there must be none."""
        pause = min(FIRST_PAUSE * 2.0**tried, LONGEST_PAUSE) * random.uniform(0.5, 1)
        if isinstance(failure, httpx.Response):
            error, was_not_begun, may_pass = refusal(failure), failure.status_code == 429, failure.status_code in BUSY
            pause = max(pause, error.details.get("retry_after_ms", 0) / 1000)
        else:
            error, may_pass = unreachable(failure), True
            was_not_begun = isinstance(failure, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
        is_safe = was_not_begun or self.method == "GET" or self.is_repeatable
        if may_pass and not is_safe:
            raise Unavailable(
                error.message, "it may or may not have been done: look before you repeat it", error.details
            )
        if (was_not_begun or may_pass) and self.can_resend and tried < retries and pause <= LONGEST_PAUSE:
            return pause
        raise error


@dataclass(frozen=True)
class Pages(Generic[T]):
    """A list of `T`, a page at a time."""

    request: Request[dict[str, Any]]
    cursor: str = "after"

    def after(self, page: dict[str, Any]) -> "Pages[T] | None":
        query, position = self.request.query, page["next"]
        if position is None and self.request.wait:
            position = page["items"][-1]["change"] if page["items"] else query[self.cursor]
        if position is None:
            return None
        # So that all pages of a folder are of one change.
        query = query | given(at=page.get("change")) | {self.cursor: position}
        return Pages(replace(self.request, query=query), self.cursor)


def refusal(response: httpx.Response) -> Error:
    try:
        problem = response.json()
        return BY_CODE.get(problem["code"], Error)(problem["message"], problem["hint"], problem)
    except (ValueError, KeyError, TypeError):
        kind = Unavailable if response.status_code in BUSY else Error
        return kind(f"{response.url.netloc.decode()} answered {response.status_code}", "check that WS_SERVER names wsd")


def unreachable(failure: httpx.RequestError) -> Unavailable:
    message = f"no whole answer from {failure.request.url.netloc.decode()}: {str(failure) or type(failure).__name__}"
    return Unavailable(message, "check WS_SERVER and the network, or start a server with `wsd serve`")
