"""Writes the files on which the table of readers runs, into the working directory."""

import os
import random
import shutil
import sqlite3
import sys
from pathlib import Path


def write_table(path: str, rows: int) -> None:
    numbers = random.Random(rows)
    lines = (f"{row},region-{row % 7},{numbers.randrange(100)},item-{numbers.getrandbits(60)}\n" for row in range(rows))
    Path(path).write_text("id,region,amount,name\n" + "".join(lines))


os.makedirs("inputs")
os.makedirs("results/deep")
write_table("sales.csv", 130_000)
write_table("inputs/small.csv", 500)
write_table("inputs/large.csv", 40_000)
Path("results/notes.md").write_text("plain\n")
Path("results/deep/weights.bin").write_bytes(b"\0" + random.Random(1).randbytes(300_000))
Path("results/numbers.json").write_text(str(list(range(200_000))))
shutil.copy(sys.argv[1], "tool")
with sqlite3.connect("results/one.db") as database:
    database.executescript("create table facts(value); insert into facts values (42)")
database.close()
