"""Calls every operation of the JSON API as its OpenAPI description says, and checks each answer against that."""

import base64
import io
import json
import os
import random
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote, urlencode

import jsonschema  # type: ignore[import-untyped]

BASE = os.environ["WS_SERVER"] + "/api/v1"
SPEC = json.load(urllib.request.urlopen(BASE + "/openapi.json"))
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, methods in SPEC["paths"].items()
    for method, operation in methods.items()
    if method != "parameters"
}
succeeded: set[str] = set()


def resolved(part: Any) -> Any:
    *_, kind, name = part.get("$ref", "/").split("/")
    return SPEC["components"][kind][name] if name else part


def check(value: Any, described: Any) -> None:
    schema = resolved(described)["content"]["application/json"]["schema"]
    jsonschema.validate(value, {**schema, "components": SPEC["components"]})


def call(name: str, status: int | None, /, body: Any = None, token: str = "", key: str = "", **given: Any) -> Any:
    method, path, operation = OPERATIONS[name]
    query = {field: value for field, value in given.items() if "{" + field + "}" not in path and value is not None}
    assert set(query) <= {resolved(parameter)["name"] for parameter in operation.get("parameters", [])}, name
    url = BASE + path.format(**{field: quote(str(value)) for field, value in given.items()}) + "?" + urlencode(query)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    headers = {"Authorization": "Bearer " + (token or os.environ["WS_TOKEN"]), "Idempotency-Key": key}
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))
    except urllib.error.HTTPError as refusal:
        response = refusal
    answer = response.read()
    assert response.status == status or (status is None and response.status < 300), (name, response.status, answer)
    described = operation["responses"][str(response.status) if response.status < 300 else "default"]
    if response.status < 300:
        succeeded.add(name)
        if isinstance(body, dict):
            check(body, operation["requestBody"])
    if "application/json" not in resolved(described).get("content", {}):
        return answer
    check(json.loads(answer), described)
    return json.loads(answer)


def listed(name: str, field: str, cursor: str = "after", **given: Any) -> Iterator[Any]:
    position = None
    while True:
        page = call(name, 200, **{"limit": 2, cursor: position, **given})
        assert len(page["items"]) <= 2
        yield from (item[field] for item in page["items"])
        if (position := page["next"]) is None:
            return


def projects() -> None:
    with ThreadPoolExecutor() as pool:
        made = pool.map(lambda _: call("createProject", None, {"kind": "project"}, project="p")["id"], range(6))
        assert len(set(made)) == 1
    call("createProject", 200, project="p")
    call("createProject", 409, {"kind": "knowledge"}, project="p")
    call("createProject", 422, {"kinds": "project"}, project="q")
    call("createProject", 422, project="a b")
    for name in ["p-1", "p-2", "p-3", "q"]:
        call("createProject", 201, project=name)
    assert list(listed("listProjects", "name", prefix="p")) == ["p", "p-1", "p-2", "p-3"]
    call("listProjects", 422, limit=0)
    call("listProjects", 401, token="ws_wrong")
    call("setProject", 200, {"settings": {"file-size": "4MiB"}}, project="p")
    assert call("getProject", 200, project="p")["settings"]["file-size"] == "4MiB"
    call("deleteProject", 204, project="q")
    call("getProject", 404, project="q")


def tokens() -> None:
    wanted = {"user": "ana", "projects": [{"project": "p", "role": "read"}], "ttl_seconds": 600}
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda _: call("createToken", None, wanted, key="sandbox 1"), range(6)))
    assert all(one == made[0] for one in made)
    call("createToken", 409, {**wanted, "user": "ben"}, key="sandbox 1")
    reader = made[0]["token"]
    assert call("getToken", 200, token=reader, id="self")["id"] == made[0]["id"]
    assert list(listed("listProjects", "name", token=reader)) == ["p"]
    call("writeFile", 403, b"no", token=reader, project="p", path="a.md")
    call("listFolder", 403, token=reader, project="p-1")
    call("revokeToken", 204, id=made[0]["id"])
    call("getToken", 401, token=reader, id="self")
    call("createToken", 409, wanted, key="sandbox 1")

    admin = call("createToken", 201, {"user": "robot", "admin": True, "prefix": "p-", "ttl_seconds": 600})
    own = [call("createToken", 201, {"user": "x", "projects": [{"project": "p-1"}]}, admin["token"]) for _ in range(4)]
    assert all(one["expires"] == admin["expires"] for one in own)
    assert list(listed("listTokens", "id", token=admin["token"])) == sorted(one["id"] for one in [admin, *own])
    assert list(listed("listProjects", "name", token=admin["token"], prefix="p")) == ["p-1", "p-2", "p-3"]


def files_and_history() -> None:
    odd, large, lines = "d/ü ?#%+.txt", random.Random(1).randbytes(3 << 20), b"1\n2\n3\n4\n5\n"
    seed = [{"path": "a.txt", "text": lines.decode()}, {"path": odd, "base64": base64.b64encode(b"\xff\r\n").decode()}]
    assert call("changeFiles", 200, {"files": seed, "message": "Seed"}, project="p")["change"] == 1
    assert call("changeFiles", 200, {"files": seed, "base": 0}, project="p")["change"] is None
    call("changeFiles", 422, {"files": [{"path": "fine", "text": ""}, {"path": "../up", "text": ""}]}, project="p")
    call("changeFiles", 422, {"files": [{"path": "fine", "text": ""}, {"path": ".ws/a", "text": ""}]}, project="p")
    assert call("readFile", 200, project="p", path=odd) == b"\xff\r\n"
    call("writeFile", 200, large, project="p", path="large.bin", session="job")
    assert call("readFile", 200, project="p", path="large.bin") == large
    assert list(listed("listFolder", "name", project="p")) == [".gitattributes", "a.txt", "d", "large.bin"]
    assert list(listed("listFolder", "size", project="p"))[1:] == [10, None, len(large)]

    call("writeFile", 200, lines.replace(b"1", b"one"), project="p", path="a.txt", base=1)
    call("writeFile", 200, lines.replace(b"5", b"five"), project="p", path="a.txt", base=1, session="job")
    refused = call("writeFile", 409, lines.replace(b"1", b"uno"), project="p", path="a.txt", base=1)
    assert [conflict["path"] for conflict in refused["conflicts"]] == ["a.txt"]
    call("deleteFile", 409, project="p", path="a.txt", base=1)
    assert call("readFile", 200, project="p", path="a.txt") == b"one\n2\n3\n4\nfive\n"
    assert call("readFile", 200, project="p", path="a.txt", at=1) == lines
    assert [call("deleteFile", 200, project="p", path="d", base=1)["change"] for _ in range(2)] == [5, None]
    call("readFile", 404, project="p", path=odd)

    assert list(listed("listChanges", "change", "before", project="p")) == [5, 4, 3, 2, 1]
    assert list(listed("listChanges", "change", "before", project="p", path="a.txt")) == [4, 3, 1]
    assert list(listed("listEvents", "change", project="p")) == [1, 2, 3, 4, 5]
    assert call("getChange", 200, project="p", number=1)["message"] == "Seed"
    call("getChange", 404, project="p", number=9)
    span: dict[str, Any] = {"from": 3, "to": 4}
    assert b"-5\n+five\n" in call("getDiff", 200, project="p", **span)
    call("getDiff", 404, project="p", path="absent", **span)
    assert call("revert", 200, {"of_session": "job"}, project="p")["change"] == 6
    call("restore", 200, {"path": "d", "at": 1}, project="p")
    call("forkProject", 201, {"name": "copy"}, project="p")
    assert list(listed("listFolder", "name", project="copy")) == ["a.txt", "d"]
    assert call("readFile", 200, project="copy", path="a.txt") == b"one\n2\n3\n4\n5\n"


def claims() -> None:
    wanted = {"names": ["tasks/1.md", "tasks/2.md"], "ttl_seconds": 600}
    first, second = (call("takeClaim", 200, wanted, project="p") for _ in range(2))
    call("takeClaim", 409, {**wanted, "wait_seconds": 0.1}, project="p")
    assert call("takeClaim", 200, {**wanted, "id": second["id"]}, project="p")["name"] == "tasks/2.md"
    assert [claim["name"] for claim in call("listClaims", 200, project="p")["items"]] == wanted["names"]
    call("renewClaim", 200, {"id": first["id"]}, project="p", name=first["name"])
    call("renewClaim", 409, {"id": second["id"]}, project="p", name=first["name"])
    call("releaseClaim", 204, project="p", name=first["name"], id=first["id"])
    call("takeClaim", 422, {"names": []}, project="p")
    call("takeClaim", 422, {**wanted, "ttl_seconds": 0}, project="p")
    assert call("listAttached", 200, project="p")["items"] == []


def tags_merges_and_archives() -> None:
    for status in [201, 200]:
        call("createTag", status, {"at": 1}, project="p", name="seed")
    call("createTag", 409, {}, project="p", name="seed")
    assert call("listTags", 200, project="p")["items"] == [call("getTag", 200, project="p", name="seed")]
    assert call("getChange", 200, project="p", number="seed")["tags"] == ["seed"]
    archive = zipfile.ZipFile(io.BytesIO(call("getArchive", 200, project="p", at="seed")))
    assert archive.read("a.txt") == b"1\n2\n3\n4\n5\n"
    call("getArchive", 422, project="p", format="rar")
    call("deleteTag", 204, project="p", name="seed")
    call("getArchive", 404, project="p", at="seed")
    assert call("getUsage", 200, project="p")["entries"][0]["path"] == "large.bin"

    call("writeFile", 200, b"tried\n", project="copy", path="new.txt")
    assert "+tried" in call("mergeFork", 200, {"dry_run": True}, project="copy")["patch"]
    merged = call("mergeFork", 200, {}, project="copy")["change"]
    assert call("listEvents", 200, project="p", after=merged - 1, wait=60)["items"][0]["merged"]["fork"] == "copy"
    call("mergeFork", 422, {}, project="p")
    assert call("search", 200, project="p", q="tried")["items"][0]["path"] == "new.txt"


projects()
tokens()
files_and_history()
claims()
tags_merges_and_archives()
assert succeeded == set(OPERATIONS), set(OPERATIONS) - succeeded
