#!/usr/bin/env python3
"""Follows a project's events, and keeps a page of activity for each of its top folders in a knowledge project.

    ws-sidecar demo=work notes=notes -- keep_pages.py work notes

It only ever appends, so people can edit the same pages meanwhile.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import TypedDict


class PathChange(TypedDict):
    path: str


class Change(TypedDict):
    change: int
    user: str
    message: str
    paths: list[PathChange]


def as_code(text: str) -> str:
    """Others wrote it, so it must not pass for Markdown."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def record(change: Change, notes: Path) -> None:
    start = f"- Change {change['change']}, "
    subject = change["message"].partition("\n")[0]
    folders = {one["path"].partition("/")[0] for one in change["paths"] if "/" in one["path"]}
    for folder in folders:
        page = notes / "folders" / f"{folder[:60]}.md"
        page.parent.mkdir(exist_ok=True)
        text = page.read_bytes() if page.exists() else b""
        # After a kill, the last change may come again.
        if start.encode() in text:
            continue
        opening = f"# {as_code(folder)}\n\n## Activity\n\n" if not text else "" if text.endswith(b"\n") else "\n"
        with page.open("a", encoding="utf-8") as file:
            file.write(f"{opening}{start}by {as_code(change['user'])}: {as_code(subject)}\n")


def main(work: Path, notes: Path) -> int:
    # It is saved with the pages, so the next sandbox goes on where this one stopped.
    cursor = notes / "cursor.txt"
    after = cursor.read_text().strip() if cursor.exists() else "0"
    command = ["wsctl", "-C", str(work), "events", "--follow", "--after", after]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as events:
        for line in events.stdout or []:
            change: Change = json.loads(line)
            record(change, notes)
            draft = notes / "cursor.txt~"
            draft.write_text(f"{change['change']}\n")
            draft.replace(cursor)
    return events.returncode


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
