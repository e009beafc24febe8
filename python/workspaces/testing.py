"""A real server for your own tests."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ._client import AsyncClient, Client
from ._programs import message_and_hint, program
from .errors import Error

_START_SECONDS = 60


@dataclass(frozen=True)
class Server:
    url: str
    #: An admin's.
    token: str = field(repr=False)

    def client(self) -> Client:
        return Client(self.url, self.token)

    def async_client(self) -> AsyncClient:
        return AsyncClient(self.url, self.token)


@contextmanager
def temporary_server(*flags: str) -> Iterator[Server]:
    """Runs `wsd serve` on a free port of this machine. Leaving stops it and deletes its data. It needs Git."""
    # Those could name a real database or bucket.
    env = {name: value for name, value in os.environ.items() if not name.startswith("WSD_")}
    with tempfile.TemporaryDirectory(prefix="workspaces-") as folder, Path(folder, "log").open("w+") as log:
        data, deadline = Path(folder, "data"), time.monotonic() + _START_SECONDS
        line = [program("wsd"), "serve", f"--data={data}", "--listen=127.0.0.1:0", *flags]
        # In its own session, so that after Ctrl-C folders can still be saved to it.
        with subprocess.Popen(
            line, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        ) as wsd:
            try:
                while not (data / "server.url").exists():
                    if wsd.poll() is not None or time.monotonic() > deadline:
                        message, hint = message_and_hint(Path(log.name).read_text().strip())
                        raise Error(f"the server did not start: {message}", hint)
                    time.sleep(0.01)
                yield Server((data / "server.url").read_text().split()[0], (data / "admin.token").read_text().strip())
            finally:
                wsd.terminate()
