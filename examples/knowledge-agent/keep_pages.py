#!/usr/bin/env python3
"""Follows a project's events, and keeps a page of activity for each of its top folders in a knowledge project.

    keep_pages.py PROJECT KNOWLEDGE_PROJECT FOLDER

It only ever appends, so people can edit the same pages meanwhile.
"""

import signal
import sys
from pathlib import Path

import workspaces
from workspaces.types import Change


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


def main(project: str, knowledge: str, path: str) -> None:
    with workspaces.Client() as client, client.attach(knowledge, path) as notes:
        # It is saved with the pages, so the next sandbox goes on where this one stopped.
        cursor, draft = notes.path / "cursor.txt", notes.path / "cursor.txt~"
        for change in client.events(project, after=int(cursor.read_text()) if cursor.exists() else 0, follow=True):
            record(change, notes.path)
            draft.write_text(f"{change['change']}\n")
            draft.replace(cursor)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    # So that the folder is saved on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    main(*sys.argv[1:])
