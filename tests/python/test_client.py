"""The client against a real server. `scenarios/python.rs` runs this with the installed wheel."""

import asyncio
import io
import pickle
import random
import subprocess
import tempfile
import unittest
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import httpx
from described import Description

import workspaces
from workspaces.testing import temporary_server

LARGE = random.Random(1).randbytes(3 << 20)
ODD = "a b/#?%2e&ü\"'.txt"


class Lossy(httpx.HTTPTransport):
    """The server does the next requests, and their answers are lost."""

    def __init__(self) -> None:
        super().__init__()
        self.losses = 0

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        response = super().handle_request(request)
        if self.losses:
            self.losses -= 1
            response.close()
            raise httpx.ReadError("lost")
        return response


class Broken(httpx.SyncByteStream):
    def __iter__(self) -> Iterator[bytes]:
        yield b"half"
        raise httpx.ReadError("cut")


class ClientTest(unittest.TestCase):
    def setUp(self) -> None:
        stack = ExitStack()
        self.addCleanup(stack.close)
        self.server = stack.enter_context(temporary_server())
        self.client = stack.enter_context(self.server.client())
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.client.create_project("demo")

    def test_every_operation_and_type_fits_the_description(self) -> None:
        client, description = self.client, Description(self.server.url)
        description.check_types()
        client._http.event_hooks["request"].append(description.check_request)
        client.create_project("notes", kind="knowledge", settings={"files": "5"})
        self.assertEqual(client.set_project("notes", {"files": "6"})["settings"]["files"], "6")
        client.delete_project("notes")
        self.assertEqual([one["name"] for one in client.projects(prefix="")], [client.project("demo")["name"]])

        made = client.create_token("ana", "demo", agent="bot", paths="out/**", ttl_seconds=60)
        self.assertEqual(client.token(made["id"])["paths"], ["out/**"])
        client.revoke_token(made["id"])
        self.assertEqual([one["user"] for one in client.tokens()], ["admin"])

        client.write_many("demo", {f"many/{n:03}": f"{n}" for n in range(250)} | {"plan.md": "a\nb\nc\n"}, session="s")
        self.assertEqual([one["name"] for one in client.entries("demo", "many")], [f"{n:03}" for n in range(250)])
        with client.open("demo", "plan.md") as plan:
            self.assertEqual((list(plan), plan.change), ([b"a\n", b"b\n", b"c\n"], 1))
        client.write("demo", "plan.md", "A\nb\nc\n", if_match=plan.etag, message="Raise a", session="t")
        client.write("demo", "plan.md", "a\nb\nZebras\n", base=plan.change)
        self.assertEqual(client.read("demo", "plan.md"), b"A\nb\nZebras\n")
        self.assertEqual(client.search("demo", "zebra")["items"][0]["path"], "plan.md")
        with client.diff("demo", 1, 2, path="plan.md") as diff:
            self.assertIn(b"-a\n+A\n", diff.read())
        self.assertEqual(client.create_tag("demo", "v1", at=1), client.tag("demo", "v1"))
        self.assertEqual([one["change"] for one in client.tags("demo")], [client.change("demo", "v1")["change"]])
        client.revert("demo", of_session="t")
        self.assertEqual(client.read("demo", "plan.md"), b"a\nb\nZebras\n")
        client.restore("demo", "plan.md", at="v1")
        client.delete_tag("demo", "v1")

        client.fork("demo", "trial")
        client.write_many("trial", {"new.bin": b"\0", "many/000": None})
        self.assertEqual(client.merge("trial")["change"], 6)
        client.delete("demo", "many")
        self.assertEqual([one["change"] for one in client.changes("demo", path="plan.md", since=3)], [5, 4])
        self.assertEqual([one["change"] for one in client.events("demo", after=5)], [6, 7])
        with client.export("demo") as archive:
            self.assertEqual(zipfile.ZipFile(io.BytesIO(archive.read())).read("plan.md"), b"a\nb\nc\n")
        self.assertEqual((client.usage("demo")["files"], list(client.who("demo"))), (3, []))

        claim = client.renew_claim("demo", client.take_claim("demo", "tasks/1"))
        self.assertEqual([one["name"] for one in client.claims("demo")], ["tasks/1"])
        client.release_claim("demo", claim)
        self.assertEqual(description.unused, set())

    def test_streams_and_odd_names_arrive_as_they_are(self) -> None:
        (self.root / "large").write_bytes(b"skipped" + LARGE)
        with (self.root / "large").open("rb") as file:
            file.seek(7)
            self.client.write("demo", ODD, file)
        with self.client.open("demo", ODD) as back:
            self.assertEqual(back.read(5) + back.read(), LARGE)
        self.assertEqual(self.client.change("demo", 1)["paths"][-1]["path"], ODD)
        for content in [None, [b"list"], io.StringIO("text")]:
            self.assertRaises(TypeError, self.client.write, "demo", ODD, content)
        for path in ["..", "../../demo", "/a", "a/./b", ""]:
            self.assertRaises(workspaces.Invalid, self.client.delete, "demo", path)

    def test_a_failure_is_an_exception_of_its_kind_with_a_hint(self) -> None:
        client = self.client
        for text in "abc":
            client.write("demo", "a.md", text)
        reader = workspaces.Client(client.server, client.create_token("ana", "demo", role="read")["token"])
        self.addCleanup(reader.close)
        for kind, call in [
            (workspaces.NotFound, lambda: client.read("demo", "b.md")),
            (workspaces.NotFound, lambda: client.open("demo", "b.md").__enter__()),
            (workspaces.Invalid, lambda: client.create_project("Not a name")),
            (workspaces.Forbidden, lambda: reader.write("demo", "a.md", LARGE)),
            (workspaces.PreconditionFailed, lambda: client.write("demo", "a.md", "", if_absent=True)),
            (workspaces.Unauthenticated, lambda: workspaces.Client(client.server, "two\nlines")),
            (workspaces.Error, lambda: client.attach("nothing", self.root).__enter__()),
            (workspaces.Conflict, lambda: client.revert("demo", 2)),
        ]:
            with self.assertRaises(kind) as raised:
                call()  # type: ignore[no-untyped-call]
            self.assertTrue(raised.exception.hint and raised.exception.hint in str(raised.exception))
        copy = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual([one["path"] for one in copy.paths], ["a.md"])

    def test_only_what_is_safe_is_repeated(self) -> None:
        client, lossy = self.client, Lossy()
        client._http._transport.close()
        client._http._transport = lossy
        lossy.losses = 2
        client.create_token("ana", "demo")
        lossy.losses = 1
        self.assertRaisesRegex(workspaces.Unavailable, "may or may not", client.write, "demo", "a.md", "text")
        lossy.losses = 1
        self.assertEqual((len(list(client.tokens())), client.project("demo")["change"]), (2, 1))

        with temporary_server("--rate-limit=2") as server, server.client() as limited:
            limited.create_project("demo")
            self.assertEqual([limited.write("demo", "a.md", str(n))["change"] for n in range(6)], [1, 2, 3, 4, 5, 6])
        with workspaces.Client(server.url, server.token, retries=1) as late:
            self.assertRaisesRegex(workspaces.Unavailable, "wsd serve", late.project, "demo")

    def test_a_download_that_breaks_off_never_looks_whole(self) -> None:
        self.client._http._transport.close()
        self.client._http._transport = httpx.MockTransport(lambda _: httpx.Response(200, stream=Broken()))
        with self.client.open("demo", "a.md") as file:
            for _ in range(2):
                self.assertRaises(workspaces.Unavailable, file.read)
        self.assertRaisesRegex(ValueError, "closed", file.read)

    def test_a_folder_has_real_content_and_is_saved_on_leaving(self) -> None:
        client = self.client
        client.write("demo", "large.bin", LARGE)
        with client.attach("demo", self.root / "-ana", session="ana") as ana:
            self.assertEqual((ana.path / "large.bin").read_bytes(), LARGE)
            with client.attach("demo", self.root / "ben", large_files="on-open") as ben:
                self.assertLess((ben.path / "large.bin").stat().st_size, 200)
                self.assertEqual(subprocess.check_output(["cat", "large.bin"], cwd=ben.path, env=ben.env), LARGE)
                with ben.claim("-task") as name:
                    self.assertRaises(workspaces.Conflict, ana.claim(name).__enter__)
                    with ana.claim("-task", "other") as free:
                        self.assertEqual(free, "other")
                    (ben.path / "done.md").write_text("done")
                self.assertEqual(ana.wait("*.md", timeout=60)["paths"], ["done.md"])
            (ana.path / "last.md").write_text("last")
        self.assertEqual(next(client.changes("demo", session="ana"))["message"], "Add last.md")

        with self.assertRaises(workspaces.NotSaved) as raised, client.attach("demo", ana.path) as ana:
            (ana.path / ".lfsconfig").write_text("[lfs]")
        self.assertEqual([one["path"] for one in raised.exception.details["held"]], [".lfsconfig"])

    def test_the_async_client_does_the_same(self) -> None:
        async def job() -> None:
            async with self.server.async_client() as client, client.attach("demo", self.root) as folder:
                events = client.events("demo", follow=True)
                waits = asyncio.gather(anext(events), folder.wait("large.bin", timeout=60))
                await client.write("demo", "large.bin", io.BytesIO(LARGE))
                self.assertEqual([one["change"] for one in await waits], [1, 1])
                self.assertEqual((folder.path / "large.bin").read_bytes(), LARGE)
                async with folder.claim("task"), client.open("demo", "large.bin") as large:
                    (folder.path / "size.txt").write_text(str(len(await large.read())))
                self.assertEqual((await anext(events))["message"], "Add size.txt")
                with self.assertRaises(workspaces.NotFound):
                    await client.read("demo", "absent")
            async with self.server.async_client() as client:
                attaching = asyncio.ensure_future(client.attach("demo", self.root).__aenter__())
                await asyncio.sleep(0)
                attaching.cancel()
                await asyncio.wait([attaching])
                with self.assertRaisesRegex(workspaces.Error, "no sidecar is running"):
                    await folder.status()

        asyncio.run(job())


if __name__ == "__main__":
    unittest.main()
