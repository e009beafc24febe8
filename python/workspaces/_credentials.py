"""Which server, and which token: the same as for `wsctl`."""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from ._programs import program
from .errors import Invalid, Unauthenticated

LOCAL_SERVER = "http://127.0.0.1:7420"


def find_server(given: str | None) -> str:
    server = (given or os.environ.get("WS_SERVER") or _logged_in_server() or LOCAL_SERVER).strip().rstrip("/")
    if "@" in server:
        raise Invalid("the server's URL holds a user or password", "leave it out, and give the token in WS_TOKEN")
    try:
        return str(httpx.URL(server if "://" in server else f"http://{server}"))
    except httpx.InvalidURL as error:
        raise Invalid(f"cannot use the server's URL: {error}", f"give one such as {LOCAL_SERVER}") from error


def _logged_in_server() -> str | None:
    file = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "workspaces/login.json")
    return json.loads(file.read_bytes()).get("server") if file.exists() else None


def find_token(server: str, given: str | None) -> str:
    token = (_ask_wsctl(server) if given is None else given).strip()
    if not token or not all("!" <= letter <= "~" for letter in token):
        hint = "pass token=, set WS_TOKEN or WS_TOKEN_FILE, run `wsctl login`, or start a local server with `wsd serve`"
        raise Unauthenticated(f"there is no well-formed token for {server}", hint)
    return token


def _ask_wsctl(server: str) -> str:
    if token := os.environ.get("WS_TOKEN"):
        return token
    line, url = [program("wsctl"), f"--server={server}", "git-credential", "get"], urlsplit(server)
    question = f"protocol={url.scheme}\nhost={url.netloc}\n\n"
    answer = subprocess.run(line, input=question, stdout=subprocess.PIPE, text=True, check=False).stdout
    return next((one.removeprefix("password=") for one in answer.splitlines() if one.startswith("password=")), "")
