"""Every failure is an `Error`, which names its cause and the next step."""

from typing import Any

from .types import PathProblem


class Error(Exception):
    def __init__(self, message: str, hint: str = "", details: dict[str, Any] | None = None) -> None:
        super().__init__(message, hint, details)
        self.message = message
        self.hint = hint
        #: All the JSON that the server or `wsctl` gave.
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class Unauthenticated(Error):
    """There is no token, or it is wrong, revoked or expired."""


class Forbidden(Error):
    """The token may not do this."""


class NotFound(Error):
    """There is no such project, file, change, tag or token."""


class Conflict(Error):
    """Someone else got there first: with a name, a claim, or work that is in the way."""

    @property
    def paths(self) -> list[PathProblem]:
        """What stands in the way of a write, an undo or a merge."""
        return [one for one in self.details.get("conflicts", []) if "reason" in one]


class Invalid(Error):
    """The request breaks a rule."""


class TooLarge(Error):
    """The request is over a limit."""


class PreconditionFailed(Error):
    """The file is not as `if_match` or `if_absent` asked."""


class Unavailable(Error):
    """The server cannot be reached, or cannot serve now."""


class NotSaved(Error):
    """Some of a folder's work is not on the server, so keep the folder. `details` has `pending` and `held`."""


BY_CODE: dict[str, type[Error]] = {
    "unauthenticated": Unauthenticated,
    "forbidden": Forbidden,
    "not-found": NotFound,
    "exists": Conflict,
    "conflict": Conflict,
    "invalid": Invalid,
    "too-large": TooLarge,
    "precondition-failed": PreconditionFailed,
    "unavailable": Unavailable,
}
