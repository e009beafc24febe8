"""Shared folders for people and AI agents.

    with workspaces.Client() as client, client.attach("demo", "work") as folder:
        (folder.path / "plan.md").write_text("Ship on Friday")

`workspaces.types` has the shapes of the answers, and `workspaces.testing` a server for tests.
"""

from ._client import AsyncClient, Client
from ._download import AsyncDownload, Download
from ._folder import AsyncFolder, Folder
from .errors import (
    Conflict,
    Error,
    Forbidden,
    Invalid,
    NotFound,
    NotSaved,
    PreconditionFailed,
    TooLarge,
    Unauthenticated,
    Unavailable,
)

__all__ = [
    "AsyncClient",
    "AsyncDownload",
    "AsyncFolder",
    "Client",
    "Conflict",
    "Download",
    "Error",
    "Folder",
    "Forbidden",
    "Invalid",
    "NotFound",
    "NotSaved",
    "PreconditionFailed",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
]
