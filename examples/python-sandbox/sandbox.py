#!/usr/bin/env python3
"""Seeds a project, runs a command in a sandbox of it, and prints what that made.

    sandbox.py PROJECT sh -c 'sort task.txt > result.txt' < task.txt

It needs an admin's token, which it finds as `wsctl` does. The sandbox here is only a temporary folder, so the
command can read all that you can, a stored token too.
"""

import shutil
import subprocess
import sys
import tempfile
import uuid

import workspaces


def run_in_sandbox(admin: workspaces.Client, project: str, session: str, command: list[str]) -> int:
    # It reaches one project, and runs out by itself if this script is killed.
    token, path = admin.create_token("runner", project, agent="sandbox", ttl_seconds=3600), tempfile.mkdtemp()
    try:
        with (
            workspaces.Client(admin.server, token["token"]) as client,
            client.attach(project, path, session=session, large_files="on-open") as folder,
        ):
            code = subprocess.run(command, cwd=path, env=folder.env, stdout=sys.stderr, check=False).returncode
    except workspaces.NotSaved as error:
        sys.exit(f"error: {error}\nThe folder stays: {path}")
    finally:
        admin.revoke_token(token["id"])
    shutil.rmtree(path)
    return code


def main(admin: workspaces.Client, project: str, command: list[str]) -> int:
    session = uuid.uuid4().hex
    admin.create_project(project)
    admin.write(project, "task.txt", sys.stdin.buffer)
    code = run_in_sandbox(admin, project, session, command)

    # The sandbox is gone, and the server has its work.
    for change in reversed(list(admin.changes(project, session=session))):
        print(f"Change {change['change']} by {change['agent']}: {change['message']}")
        for path in [one["path"] for one in change["paths"] if one["op"] != "delete"]:
            print(f"--- {path}\n{admin.read(project, path, at=change['change']).decode(errors='replace')}")
    return code


if __name__ == "__main__":
    if len(sys.argv) < 3:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    try:
        sys.exit(main(workspaces.Client(), sys.argv[1], sys.argv[2:]))
    except workspaces.Error as error:
        sys.exit(f"error: {error}")
