"""A recorder of the client's requests, and checks of them and of its types against `openapi.json`."""

import json
import re
import typing
from types import NoneType, UnionType
from typing import Any, Literal

import httpx
import jsonschema  # type: ignore[import-untyped]

from workspaces import types

#: The client's names for schemas, where they differ. None is for one that has no type of its own.
TYPES = {"Conflict": "PathProblem", "Problem": None, "ChangeName": None}
KINDS = {str: "string", int: "integer", bool: "boolean", NoneType: "null", list: "array", dict: "object"}


class Description:
    def __init__(self, server: str) -> None:
        self.spec = httpx.get(f"{server}/api/v1/openapi.json").json()
        paths = self.spec["paths"].items()
        self.operations = [
            (verb.upper(), path, one) for path, all in paths for verb, one in all.items() if verb != "parameters"
        ]
        self.unused = {operation["operationId"] for *_, operation in self.operations}

    def resolved(self, part: Any) -> Any:
        *_, kind, name = part.get("$ref", "/").split("/")
        part = self.spec["components"][kind][name] if name else part
        parts = [self.resolved(one) for one in part.get("allOf", [])]
        if not parts:
            return part
        properties = {name: schema for one in parts for name, schema in one["properties"].items()}
        return {
            "type": "object",
            "properties": properties,
            "required": [name for one in parts for name in one["required"]],
        }

    def check_request(self, request: httpx.Request) -> None:
        route = request.url.raw_path.decode().partition("?")[0].removeprefix("/api/v1")
        (operation,) = (
            one
            for verb, path, one in self.operations
            if verb == request.method and re.fullmatch(re.sub("{.*?}", "[^/]+", path.replace("{path}", ".+")), route)
        )
        self.unused.discard(operation["operationId"])
        known = {self.resolved(parameter)["name"].lower() for parameter in operation.get("parameters", [])}
        headers = {name for name in request.headers if name.startswith(("if-", "idem"))}
        assert set(request.url.params) | headers <= known, request
        if request.headers.get("content-type") == "application/json":
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.validate(json.loads(request.content), {**schema, "components": self.spec["components"]})

    def check_types(self) -> None:
        for name, schema in self.spec["components"]["schemas"].items():
            if own := TYPES.get(name, name):
                self.check_type(getattr(types, own), schema)

    def check_type(self, hint: Any, schema: Any) -> None:
        schema, origin, inside = self.resolved(schema), typing.get_origin(hint), typing.get_args(hint)
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        if origin in (UnionType, typing.Union):
            assert inside[1] is NoneType and kinds[1:] == ["null"], (hint, schema)
            self.check_type(inside[0], {**schema, "type": kinds[0]})
        elif origin is Literal:
            assert list(inside) == schema["enum"], (hint, schema)
        elif typing.is_typeddict(hint):
            fields = typing.get_type_hints(hint)
            assert (kinds, set(fields), hint.__required_keys__) == (
                ["object"],
                set(schema["properties"]),
                set(schema["required"]),
            ), hint
            for name, field in fields.items():
                self.check_type(field, schema["properties"][name])
        else:
            assert kinds == [KINDS[origin or hint]], (hint, schema)
            if inside:
                self.check_type(inside[-1], schema.get("items") or schema["additionalProperties"])
