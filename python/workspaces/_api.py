"""The operations of the JSON API. A path is from the project's root, and `at` is the newest change unless given."""

import base64
import io
import uuid
from collections.abc import AsyncIterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ._both import download, listing, operation
from ._request import Content, Pages, Request, given, route
from .errors import Invalid
from .types import (
    Attached,
    Change,
    ChangeName,
    Claim,
    Entry,
    Found,
    NewToken,
    Outcome,
    OwnClaim,
    Project,
    Role,
    Tag,
    Token,
    Usage,
)

EVENTS_WAIT = 60


def _in(project: str, *parts: str | int) -> str:
    return route("projects", project, *parts)


def _file(project: str, path: str) -> str:
    return _in(project, "files", *path.split("/"))


def _many(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _checked(content: Content) -> Content:
    """None, or an empty list, would empty the file."""
    if isinstance(content, bytearray | memoryview):
        return bytes(content)
    if isinstance(content, io.TextIOBase) or not (
        isinstance(content, bytes | str | Iterator | AsyncIterable) or hasattr(content, "read")
    ):
        raise TypeError(f"give bytes, a str, a binary file or an iterator of bytes, not {type(content).__name__}")
    return content


def _edit(path: str, content: bytes | str | None) -> dict[str, Any]:
    if isinstance(content, bytes):
        return {"path": path, "base64": base64.b64encode(content).decode()}
    return {"path": path, "delete": True} if content is None else {"path": path, "text": content}


class Api:
    """Each method describes a request, which the client then makes. So a caller gets the `T` of a `Request[T]`, an
    iterator for `Pages[T]`, and from `open`, `diff` and `export` a context manager with a stream."""

    @listing
    def projects(self, *, prefix: str | None = None) -> Pages[Project]:
        return Pages(Request("GET", "/projects", given(prefix=prefix)))

    @operation
    def project(self, project: str) -> Request[Project]:
        return Request("GET", _in(project))

    @operation
    def create_project(
        self,
        project: str,
        *,
        kind: Literal["project", "knowledge"] | None = None,
        cell: str | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> Request[Project]:
        """It is no error if the project exists as asked."""
        body = given(kind=kind, cell=cell, settings=None if settings is None else dict(settings))
        return Request("PUT", _in(project), body=body, is_repeatable=True)

    @operation
    def set_project(self, project: str, settings: Mapping[str, str]) -> Request[Project]:
        return Request("PATCH", _in(project), body={"settings": dict(settings)}, is_repeatable=True)

    @operation
    def delete_project(self, project: str) -> Request[None]:
        return Request("DELETE", _in(project))

    @listing
    def tokens(self) -> Pages[Token]:
        return Pages(Request("GET", "/tokens"))

    @operation
    def token(self, id: str = "self") -> Request[Token]:
        return Request("GET", route("tokens", id))

    @operation
    def create_token(
        self,
        user: str,
        projects: str | Sequence[str] = (),
        *,
        role: Role = "write",
        agent: str | None = None,
        paths: str | Sequence[str] = (),
        ttl_seconds: int | None = None,
        admin: bool = False,
        prefix: str | None = None,
    ) -> Request[NewToken]:
        """The secret is the answer's `token`, and is never shown again."""
        grants = [{"project": project, "role": role} for project in _many(projects)]
        limits = given(projects=grants, paths=_many(paths), ttl_seconds=ttl_seconds, admin=admin, prefix=prefix)
        body, once = given(user=user, agent=agent) | limits, {"Idempotency-Key": uuid.uuid4().hex}
        return Request("POST", "/tokens", body=body, headers=once, is_repeatable=True)

    @operation
    def revoke_token(self, id: str) -> Request[None]:
        return Request("DELETE", route("tokens", id))

    @listing
    def entries(self, project: str, path: str = "", *, at: ChangeName | None = None) -> Pages[Entry]:
        """What one folder holds."""
        return Pages(Request("GET", _in(project, "tree"), given(path=path, at=at)))

    @operation
    def read(self, project: str, path: str, *, at: ChangeName | None = None) -> Request[bytes]:
        """A whole file. `open` reads one of any size."""
        return Request("GET", _file(project, path), given(at=at), answers_bytes=True)

    @download
    def open(self, project: str, path: str, *, at: ChangeName | None = None) -> Request[bytes]:
        return Request("GET", _file(project, path), given(at=at))

    @operation
    def write(
        self,
        project: str,
        path: str,
        content: Content,
        *,
        base: ChangeName | None = None,
        if_match: str | None = None,
        if_absent: bool = False,
        message: str | None = None,
        session: str | None = None,
    ) -> Request[Outcome]:
        """Replaces the file; or, with the `base` that it was read at, merges with what others saved since."""
        headers = given(**{"If-Match": if_match, "If-None-Match": "*" if if_absent else None})
        query = given(base=base, message=message, session=session)
        return Request("PUT", _file(project, path), query, content=_checked(content), headers=headers)

    @operation
    def delete(
        self,
        project: str,
        path: str,
        *,
        base: ChangeName | None = None,
        if_match: str | None = None,
        message: str | None = None,
        session: str | None = None,
    ) -> Request[Outcome]:
        query = given(base=base, message=message, session=session)
        return Request("DELETE", _file(project, path), query, headers=given(**{"If-Match": if_match}))

    @operation
    def write_many(
        self,
        project: str,
        files: Mapping[str, bytes | str | None],
        *,
        base: ChangeName | None = None,
        message: str | None = None,
        session: str | None = None,
    ) -> Request[Outcome]:
        """Up to 1,000 files as one change. None deletes one."""
        body = given(files=[_edit(*file) for file in files.items()], base=base, message=message, session=session)
        return Request("POST", _in(project, "changes"), body=body)

    @listing
    def changes(
        self,
        project: str,
        *,
        path: str | None = None,
        since: ChangeName | None = None,
        user: str | None = None,
        agent: str | None = None,
        session: str | None = None,
    ) -> Pages[Change]:
        """Newest first."""
        if "" in (user, agent, session):
            raise Invalid("an empty user, agent or session would select all changes", "give a name, or None")
        query = given(path=path, since=since, user=user, agent=agent, session=session)
        return Pages(Request("GET", _in(project, "changes"), query), "before")

    @operation
    def change(self, project: str, change: ChangeName) -> Request[Change]:
        return Request("GET", _in(project, "changes", change))

    @listing
    def events(self, project: str, *, after: ChangeName = 0, follow: bool = False) -> Pages[Change]:
        """Oldest first, without gaps. With `follow` it waits for more, for good."""
        wait = EVENTS_WAIT if follow else 0
        return Pages(Request("GET", _in(project, "events"), {"after": after, "wait": wait}, wait=wait))

    @download
    def diff(
        self, project: str, start: ChangeName, end: ChangeName | None = None, *, path: str | None = None
    ) -> Request[bytes]:
        """From the files after `start` to those after `end`, as a unified diff."""
        return Request("GET", _in(project, "diff"), {"from": start} | given(to=end, path=path))

    @operation
    def revert(
        self,
        project: str,
        *changes: ChangeName,
        of_session: str | None = None,
        of_agent: str | None = None,
        since: ChangeName | None = None,
        skip_conflicts: bool = False,
        message: str | None = None,
        session: str | None = None,
    ) -> Request[Outcome]:
        """Undoes changes, a session or an agent's work, and keeps all later work."""
        what = given(changes=list(changes), of_session=of_session, of_agent=of_agent, since=since)
        body = what | given(skip_conflicts=skip_conflicts, message=message, session=session)
        return Request("POST", _in(project, "revert"), body=body)

    @operation
    def restore(
        self,
        project: str,
        path: str,
        *,
        at: ChangeName,
        exact: bool = False,
        message: str | None = None,
        session: str | None = None,
    ) -> Request[Outcome]:
        """Brings a file or folder back as it was. With `exact`, files that it has gained since are deleted."""
        body = given(path=path, at=at, exact=exact, message=message, session=session)
        return Request("POST", _in(project, "restore"), body=body)

    @operation
    def search(self, project: str, question: str, *, path: str | None = None, limit: int = 10) -> Request[Found]:
        return Request("GET", _in(project, "search"), given(q=question, path=path, limit=limit))

    @listing
    def tags(self, project: str) -> Pages[Tag]:
        return Pages(Request("GET", _in(project, "tags")))

    @operation
    def tag(self, project: str, name: str) -> Request[Tag]:
        return Request("GET", _in(project, "tags", name))

    @operation
    def create_tag(self, project: str, name: str, *, at: ChangeName | None = None) -> Request[Tag]:
        return Request("PUT", _in(project, "tags", name), body=given(at=at), is_repeatable=at is not None)

    @operation
    def delete_tag(self, project: str, name: str) -> Request[None]:
        return Request("DELETE", _in(project, "tags", name))

    @operation
    def fork(self, project: str, name: str, *, at: ChangeName | None = None) -> Request[Project]:
        return Request("POST", _in(project, "fork"), body=given(name=name, at=at))

    @operation
    def merge(
        self,
        fork: str,
        *,
        dry_run: bool = False,
        keep_both: bool = False,
        message: str | None = None,
        session: str | None = None,
    ) -> Request[Outcome]:
        """Brings a fork's work into the project that it was forked from."""
        body = given(dry_run=dry_run, keep_both=keep_both, message=message, session=session)
        return Request("POST", _in(fork, "merge"), body=body, is_repeatable=dry_run)

    @download
    def export(
        self, project: str, path: str = "", *, at: ChangeName | None = None, format: Literal["zip", "tar.gz"] = "zip"
    ) -> Request[bytes]:
        return Request("GET", _in(project, "archive"), given(path=path, at=at, format=format))

    @operation
    def usage(self, project: str, path: str = "") -> Request[Usage]:
        return Request("GET", _in(project, "usage"), {"path": path})

    @listing
    def who(self, project: str) -> Pages[Attached]:
        return Pages(Request("GET", _in(project, "who")))

    @listing
    def claims(self, project: str) -> Pages[Claim]:
        return Pages(Request("GET", _in(project, "claims")))

    @operation
    def take_claim(
        self, project: str, *names: str, ttl_seconds: int = 30, wait_seconds: float = 0
    ) -> Request[OwnClaim]:
        """The first of the names that is free. Renew it yourself; a folder's `claim` does that for you."""
        body = given(names=list(names), id=uuid.uuid4().hex, ttl_seconds=ttl_seconds, wait_seconds=wait_seconds)
        return Request("POST", _in(project, "claims"), body=body, is_repeatable=True, wait=wait_seconds)

    @operation
    def renew_claim(self, project: str, claim: OwnClaim, *, ttl_seconds: int = 30) -> Request[OwnClaim]:
        body = given(id=claim["id"], ttl_seconds=ttl_seconds)
        return Request("PUT", _in(project, "claims", claim["name"]), body=body, is_repeatable=True)

    @operation
    def release_claim(self, project: str, claim: OwnClaim) -> Request[None]:
        return Request("DELETE", _in(project, "claims", claim["name"]), {"id": claim["id"]})
