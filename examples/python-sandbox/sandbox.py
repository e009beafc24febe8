#!/usr/bin/env python3
"""Drives a sandbox through the JSON API: seeds a project, runs a command in it, and prints what it made.

    WS_TOKEN=ADMIN_TOKEN sandbox.py PROJECT sh -c 'sort task.txt > result.txt' < task.txt

A local server keeps its admin token in ~/.local/share/workspaces/admin.token.

The sandbox here is a temporary folder. For a container or a machine, change `run_in_sandbox`: it needs only
ws-sidecar and three variables.
"""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

TOKEN_SECONDS = 3600


@dataclass
class Api:
    server: str
    token: str = field(repr=False)

    def send(self, method: str, route: str, body: bytes | None = None, kind: str = "application/octet-stream") -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        with urlopen(Request(f"{self.server}/api/v1{route}", body, headers, method=method), timeout=60) as response:
            content: bytes = response.read()
            return content

    def call(self, method: str, route: str, body: object = None) -> Any:
        encoded = None if body is None else json.dumps(body).encode()
        return json.loads(self.send(method, route, encoded, "application/json"))


@contextmanager
def sandbox_token(admin: Api, project: str) -> Iterator[str]:
    """It reaches one project, and runs out by itself if this script is killed."""
    wanted = {"user": "runner", "agent": "sandbox", "projects": [{"project": project}], "ttl_seconds": TOKEN_SECONDS}
    created = admin.call("POST", "/tokens", wanted)
    try:
        yield created["token"]
    finally:
        admin.send("DELETE", f"/tokens/{created['id']}")


def run_in_sandbox(server: str, token: str, session: str, project: str, command: list[str]) -> int:
    """The sidecar gets the token and the command does not. The code is 3 if the command's work is not saved."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"PATH": os.environ["PATH"], "WS_SERVER": server, "WS_TOKEN": token, "WS_SESSION": session}
        sidecar = ["ws-sidecar", f"{project}=.", "--", *command]
        return subprocess.run(sidecar, cwd=folder, env=variables, stdout=sys.stderr, check=False).returncode


def changes_of(admin: Api, route: str, session: str) -> Iterator[Any]:
    """Newest first."""
    query = {"session": session}
    while True:
        page = admin.call("GET", f"{route}/changes?{urlencode(query)}")
        yield from page["items"]
        if page["next"] is None:
            return
        query["before"] = page["next"]


def main(admin: Api, project: str, command: list[str]) -> int:
    route, session = f"/projects/{quote(project, safe='')}", uuid.uuid4().hex
    admin.call("PUT", route, {})
    admin.send("PUT", f"{route}/files/task.txt", sys.stdin.buffer.read())
    with sandbox_token(admin, project) as token:
        code = run_in_sandbox(admin.server, token, session, project, command)

    # The sandbox is gone, and the server has its work.
    written: dict[str, int] = {}
    for change in reversed(list(changes_of(admin, route, session))):
        print(f"Change {change['change']} by {change['agent']}: {change['message']}")
        for one in change["paths"]:
            written.pop(one.get("from", one["path"]), None)
            if one["op"] != "delete":
                written[one["path"]] = change["change"]
    for path, at in sorted(written.items()):
        content = admin.send("GET", f"{route}/files/{quote(path)}?at={at}")
        print(f"--- {path}\n{content.decode(errors='replace')}")
    return code


if __name__ == "__main__":
    if len(sys.argv) < 3 or "WS_TOKEN" not in os.environ:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    api = Api(os.environ.get("WS_SERVER", "http://127.0.0.1:7420").rstrip("/"), os.environ["WS_TOKEN"])
    try:
        sys.exit(main(api, sys.argv[1], sys.argv[2:]))
    except HTTPError as refusal:
        # Its body names the cause and the next step.
        sys.exit(f"error: {refusal.code} {refusal.read().decode(errors='replace')}")
    except URLError as failure:
        sys.exit(f"error: cannot reach {api.server}: {failure.reason}; start `wsd serve`, or set WS_SERVER")
