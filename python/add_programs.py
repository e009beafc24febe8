"""Puts the three programs into the wheel: those in WS_PROGRAMS, or else a new static build."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROGRAMS = ["wsd", "wsctl", "ws-sidecar"]


def is_static(program: Path) -> bool:
    with program.open("rb") as file:
        # The name of a program's loader comes right after its headers.
        return b"/ld-" not in file.read(4096)


class AddPrograms(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = [f"{self.root}/scripts/build-static", "release", *PROGRAMS]
        folder = Path(os.environ.get("WS_PROGRAMS") or subprocess.check_output(build, text=True).strip()).resolve()
        are_static = all(is_static(folder / name) for name in PROGRAMS)
        systems = ["manylinux_2_17", "manylinux2014", "musllinux_1_1"] if are_static else ["linux"]
        build_data["tag"] = "py3-none-" + ".".join(f"{system}_{platform.machine()}" for system in systems)
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(folder / name): name for name in PROGRAMS}
