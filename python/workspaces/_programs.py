"""Running the programs that came with this package."""

import asyncio
import json
import logging
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, Generic, TypeVar

from .errors import Conflict, Error, Invalid, NotSaved

T = TypeVar("T")
BY_EXIT_CODE: dict[int, type[Error]] = {2: Invalid, 3: NotSaved, 4: Conflict}


@cache
def program(name: str) -> str:
    """The package's own comes first, as its environment may not be on the PATH."""
    files = (file for package in metadata.distributions(name="ws-workspaces") for file in package.files or [])
    found = next((os.path.normpath(str(file.locate())) for file in files if file.name == name), None)
    if found := (shutil.which(found) if found else None) or shutil.which(name):
        return found
    raise Error(f"cannot find the program {name}", "install the ws-workspaces wheel, or put it on the PATH")


def message_and_hint(told: str) -> tuple[str, str]:
    """The two parts of an error as the programs print it."""
    message, _, hint = told.removeprefix("error: ").partition("\nhint: ")
    return message, hint


@dataclass(frozen=True)
class Command(Generic[T]):
    """A call of `wsctl`. `T` is the JSON that it prints."""

    arguments: Sequence[str]
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    #: For exit code 1.
    failure: type[Error] = Error

    def run(self) -> T:
        line, env = self._line_and_env()
        ran = subprocess.run(line, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return self._result(ran.returncode, ran.stdout, ran.stderr)

    async def run_async(self) -> T:
        line, env = self._line_and_env()
        child = await asyncio.create_subprocess_exec(
            *line, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        try:
            out, errors = await child.communicate()
        finally:
            if child.returncode is None:
                child.kill()
        return self._result(await child.wait(), out, errors)

    def _line_and_env(self) -> tuple[list[str], dict[str, str]]:
        return [program("wsctl"), "--json", *self.arguments], os.environ | self.variables

    def _result(self, code: int, out: bytes, errors: bytes) -> T:
        printed: Any = json.loads(out) if out.strip() else None
        told = errors.decode(errors="replace").strip()
        if code != 0:
            message, hint = message_and_hint(told)
            raise BY_EXIT_CODE.get(code, self.failure)(message or f"wsctl ended with {code}", hint, printed)
        # A conflict copy, or a result that an ignore rule kept back, must not go unseen.
        if told:
            logging.getLogger("workspaces").warning("%s", told)
        return printed  # type: ignore[no-any-return]
