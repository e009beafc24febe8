"""The shapes of answers. They are plain dicts, to which a later server may add keys. Times are RFC 3339."""

from typing import Any, Literal, TypedDict

#: A change's number, or a tag.
ChangeName = int | str
Role = Literal["read", "write"]


class Origin(TypedDict):
    project: str
    change: int


class Project(TypedDict):
    name: str
    id: str
    kind: Literal["project", "knowledge"]
    cell: str
    created: str
    change: int
    commit: str | None
    usage: dict[str, int]
    settings: dict[str, str]
    forked_from: Origin | None


class Grant(TypedDict):
    project: str
    role: Role


class Token(TypedDict):
    id: str
    user: str
    agent: str | None
    admin: bool
    prefix: str | None
    projects: list[Grant]
    paths: list[str]
    created: str
    expires: str | None
    last_used: str | None


class NewToken(Token):
    token: str


class Entry(TypedDict):
    name: str
    type: Literal["file", "link", "folder"]
    size: int | None
    executable: bool


_Moved = TypedDict("_Moved", {"from": str}, total=False)


class PathChange(_Moved):
    path: str
    op: Literal["add", "modify", "delete", "move"]


class Actor(TypedDict):
    user: str
    agent: str | None


class Merged(TypedDict):
    fork: str
    through: int
    authors: list[Actor]


class Change(Actor):
    change: int
    commit: str
    time: str
    session: str
    message: str
    #: At most 1,000 of `path_count`.
    paths: list[PathChange]
    path_count: int
    tags: list[str]
    merged: Merged | None


class PathProblem(TypedDict):
    path: str
    reason: str
    hint: str


class Outcome(TypedDict):
    #: None if there was nothing to change.
    change: int | None
    paths: list[PathChange]
    path_count: int
    conflicts: list[PathProblem]
    gone: list[str]
    patch: str | None


class Tag(Actor):
    name: str
    change: int
    time: str


class Snippet(TypedDict):
    line: int
    page: int | None
    text: str


class _Extracted(TypedDict, total=False):
    text: str


class Hit(_Extracted):
    path: str
    snippets: list[Snippet]


class Found(TypedDict):
    items: list[Hit]
    #: Documents that were known only by their names, as they are not read yet.
    without_text: int


class Claim(Actor):
    name: str
    session: str
    since: str
    expires: str


class OwnClaim(Claim):
    id: str


class Attached(Actor):
    session: str | None
    since: str
    change: int
    only: list[str]


class Space(TypedDict):
    path: str
    type: Literal["file", "folder"]
    files: int
    bytes: int
    stored_bytes: int
    history_bytes: int


class Usage(Space):
    change: int
    entries: list[Space]
    entry_count: int


class ConflictCopy(TypedDict):
    path: str
    copy: str


class Status(TypedDict):
    """The main keys of `wsctl status --json`."""

    project: str
    session: str
    state: Literal["synced", "pending", "offline", "halted"]
    change: int
    pending: list[str]
    held: list[PathProblem]
    conflicts: list[ConflictCopy]
    notices: list[dict[str, Any]]


class Waited(TypedDict):
    paths: list[str]
    change: int
