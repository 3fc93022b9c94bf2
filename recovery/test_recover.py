"""Run with `python -m unittest discover -s recovery`, after building svc. SVC_BIN names another binary."""

from __future__ import annotations

import contextlib
import hashlib
import io
import itertools
import json
import os
import re
import shlex
import struct
import subprocess
import tempfile
import tracemalloc
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

import recover
import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from recover import MIB, Json

REPOSITORY = Path(__file__).resolve().parent.parent
SVC = Path(os.environ.get("SVC_BIN") or REPOSITORY / "target/debug/svc").resolve()
DATA_KEY = bytes(range(32))
PASSPHRASE = "correct horse battery"
SNAPSHOT = "drv-snap-1798000000000-4f1c2a"


def vector(name: str) -> bytes:
    page = (REPOSITORY / "docs/format.md").read_text(encoding="utf-8")
    return bytes.fromhex(re.findall(rf"^{name} +((?:[0-9a-f]{{16,}}\s+)+)", page, re.MULTILINE)[0])


def seal(key: bytes, plaintext: bytes, associated: bytes) -> bytes:
    iv = os.urandom(12)
    sealed = AESGCM(key).encrypt(iv, plaintext, associated)
    return iv + sealed[-16:] + sealed[:-16]


def contents(root: Path) -> dict[str, bytes | None]:
    return {p.relative_to(root).as_posix(): p.read_bytes() if p.is_file() else None for p in root.rglob("*")}


def tool(*args: object, passphrase: str = PASSPHRASE) -> tuple[int, str]:
    text = io.StringIO()
    environment = mock.patch.dict(os.environ, SVC_ENCRYPTION_PASSPHRASE=passphrase)
    with environment, contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
        return recover.main([str(arg) for arg in args]), text.getvalue()


class Case(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.temp = Path(directory.name)
        self.out = self.temp / "out"


class ReleasedStores(Case):
    def test_every_snapshot_is_recovered(self) -> None:
        descriptions = sorted(REPOSITORY.glob("tests/released/*/store.json"))
        self.assertTrue(descriptions)
        for description in descriptions:
            facts = json.loads(description.read_text(encoding="utf-8"))
            codes = []
            for snapshot, expected in facts["snapshots"].items():
                out = self.temp / snapshot
                arguments = (description.with_suffix(""), facts["tenant_id"], "ada@example.com", snapshot, out)
                codes.append(tool(*arguments, passphrase="a passphrase for the tests")[0])
                found = {k: v if v is None else hashlib.sha256(v).hexdigest() for k, v in contents(out).items()}
                self.assertEqual(found, expected)
            self.assertEqual(codes, [0, 0, 2])


class MadeUpBucket(Case):
    def setUp(self) -> None:
        super().setUp()
        self.bucket = recover.Bucket(self.temp / "bucket", DATA_KEY)
        self.ids = map(str, itertools.count())
        self.put("_meta/dek.enc", vector("key"))

    def put(self, key: str, stored: bytes) -> str:
        (self.bucket.root / key).parent.mkdir(parents=True, exist_ok=True)
        (self.bucket.root / key).write_bytes(stored)
        return key

    def encrypt(self, key: str, plaintext: bytes) -> str:
        return self.put(key, b"SVCE\1" + seal(DATA_KEY, plaintext, b"SVCE\1" + key[: key.rindex("/") + 1].encode()))

    def document(self, key: str, body: Json, format: int = 1) -> str:
        text = json.dumps({"format": format, "key": key, "body": body}).encode()
        name = hashlib.sha256(text).hexdigest() if key.endswith("/") else ""
        self.encrypt(key + name, zstandard.compress(text))
        return name

    def blob(self, data: bytes) -> str:
        return self.encrypt(f"drive/data/ada/{hashlib.sha256(data).hexdigest()}", data)[-64:]

    def folder(self, name: str, parent: str = "root") -> Json:
        return {"id": next(self.ids), "parent_id": parent, "name": name, "kind": "folder"}

    def file(self, name: str, data: bytes = b"x", parent: str = "root") -> Json:
        content = {"checksum": self.blob(data), "size": len(data), "tags": {"etag": "1"}}
        return {**self.folder(name, parent), "kind": "file", "seen": {"etag": "1"}, "content": content}

    def leaf(self, *records: Json) -> str:
        return self.document("drive/tree/ada/", {"leaf": [[f"c/{r['parent_id']}/{r['id']}", r] for r in records]})

    def recover(self, page: str, *flags: str, scope: str | None = None, **tree: object) -> tuple[int, str]:
        drive = {"id": "d", "name": "OneDrive", "is_primary": True}
        drives = [{"drive": drive, "root_id": "root", "root_page": page, **tree}]
        body = {"snapshot_id": SNAPSHOT, "created_at": "2026-12-23T04:26:40Z", "healthy": True, "drives": drives}
        self.document(f"drive/manifests/ada/{SNAPSHOT}.json", {**body, "scope": scope})
        return tool(self.bucket.root, "contoso", "ada", "latest", self.out, *flags)

    def test_the_pages_vectors(self) -> None:
        self.assertEqual(recover.unwrap_key(vector("key"), "Contoso", PASSPHRASE), DATA_KEY)
        for name in ("version 1", "version 2", "version 3", "version 4", "legacy"):
            stored = vector(name)
            self.assertEqual(self.bucket.read(self.put("drive/data/ada/x", stored), b"".join), b"hello, svc")
            for at in range(len(stored)):
                for damaged in (stored[:at], stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]):
                    with self.assertRaises((InvalidTag, ValueError)):
                        self.bucket.read(self.put("drive/data/ada/x", damaged), b"".join)

    def test_a_legacy_iv_may_look_like_a_header(self) -> None:
        for version in (1, 2, 3, 4, 9):
            iv = b"SVCE" + bytes([version] * 8)
            sealed = AESGCM(DATA_KEY).encrypt(iv, b"old", None)
            self.assertEqual(self.bucket.read(self.put("a/b", iv + sealed[-16:] + sealed[:-16]), b"".join), b"old")

    def test_the_passphrase_is_normalised(self) -> None:
        header = vector("key")[:47]
        key = recover.Scrypt(header[15:] + b"\0\7contoso", 32, 1 << 16, 8, 1).derive("caf\u00e9".encode())
        self.assertEqual(recover.unwrap_key(header + seal(key, DATA_KEY, header), "contoso", "cafe\u0301"), DATA_KEY)

    def test_unsafe_scrypt_costs_are_refused(self) -> None:
        for costs in ((13, 8, 1), (20, 8, 1), (16, 8, 17), (16, 0, 1)):
            with self.assertRaisesRegex(ValueError, "unsafe"):
                recover.unwrap_key(b"SVCK\1\1" + struct.pack(">BII", *costs) + bytes(92), "contoso", PASSPHRASE)

    def test_documents_are_checked(self) -> None:
        self.document("a/newer", {}, format=3)
        self.document("a/one", {})
        self.put("a/swapped", (self.bucket.root / "a/one").read_bytes())
        self.put("a/envelope", b"SVCE\5" + bytes(40))
        self.encrypt("a/large", zstandard.compress(bytes(2 * MIB)))
        self.encrypt("a/unsized", zstandard.ZstdCompressor(write_content_size=False).compress(bytes(2 * MIB)))
        expected = {"newer": "format 3", "swapped": "another", "envelope": "0x05", "large": "large", "unsized": "full"}
        for name, message in expected.items():
            with mock.patch("recover.MAX_DOCUMENT", MIB), self.assertRaisesRegex(Exception, message):
                self.bucket.document(f"a/{name}")

    def test_hostile_names_stay_inside_and_apart(self) -> None:
        names = ["..", ".", "", "../up", str(self.temp / "absolute"), "..\\up", "C:up", "a\0b", "a_b", "\x1b[2J"]
        names += ["same", "same", "SAME", "same (2)", "NUL.txt", "\ud800", "я" * 255, "я" * 254, "a." + "я" * 200]
        records = [self.file(name, b"top %d" % n) for n, name in enumerate(names)]
        for n, name in enumerate(names):
            folder = self.folder(name)
            records += [folder, self.file("in", b"in %d" % n, folder["id"])]
        records.append({**self.folder("loop"), "id": "root"})
        code, text = self.recover(self.leaf(*records), drive={"id": "d", "name": "../library"})
        self.assertEqual(code, 0, text)
        self.assertNotIn("\x1b", text)
        self.assertEqual(sorted(os.listdir(self.temp)), ["bucket", "out"])
        self.assertEqual(len(set(contents(self.out / ".._library").values()) - {None}), 2 * len(names))

    def test_bad_files_are_named_and_the_rest_recovered(self) -> None:
        swapped, missing = self.file("swapped", b"1"), self.file("missing", b"2")
        self.encrypt(f"drive/data/ada/{swapped['content']['checksum']}", b"other")
        (self.bucket.root / "drive/data/ada" / missing["content"]["checksum"]).unlink()
        stale, never = {**self.file("old"), "seen": {"etag": "2"}}, {**self.file("new"), "content": None}
        code, text = self.recover(self.leaf(swapped, missing, stale, never, self.file("good")), stale="locked")
        self.assertEqual((code, contents(self.out)), (2, {"old": b"x", "good": b"x"}))
        for problem in ("swapped: damaged", "missing: ", "old: stale", "new: never stored", "OneDrive: stale"):
            self.assertIn(problem, text)

    def test_a_blob_may_not_hold_more_than_was_recorded(self) -> None:
        file = self.file("bomb", bytes(MIB))
        file["content"]["size"] = 10
        code, text = self.recover(self.leaf(file))
        self.assertEqual((code, contents(self.out)), (2, {}))
        self.assertIn("more than was recorded", text)

    def test_what_vouches_for_a_file(self) -> None:
        tags = {"etag": "1", "ctag": "1", "size": 0, "quick_xor_hash": "h", "modified_at": "t"}
        self.assertTrue(recover.vouches(tags, {"etag": "2", "ctag": "1"}))
        self.assertTrue(recover.vouches(tags, {**tags, "etag": "2", "ctag": None}))
        self.assertFalse(recover.vouches(tags, {**tags, "etag": "2", "ctag": "2"}))
        self.assertFalse(recover.vouches(tags, {**tags, "size": 1}))
        self.assertFalse(recover.vouches(tags, {**tags, "quick_xor_hash": "i"}))
        self.assertFalse(recover.vouches({"size": 1, "ctag": "1"}, {"size": 1, "ctag": "1", "modified_at": "u"}))
        self.assertFalse(recover.vouches({"size": 0}, {"size": 0}))

    def test_lost_files_are_found(self) -> None:
        self.assertEqual(self.recover(self.leaf(self.file("a", parent="gone")), lost=["gone"])[0], 0)
        self.assertEqual(contents(self.out)["lost+found/gone/a"], b"x")

    def test_a_missing_page_costs_only_its_own_records(self) -> None:
        pages = [{"page": "0" * 64}, {"page": self.leaf(self.file("a"), self.file("b", parent="cut"))}]
        code, text = self.recover(self.document("drive/tree/ada/", {"branch": pages}))
        self.assertEqual((code, {k for k, v in contents(self.out).items() if v}), (2, {"a", "lost+found/cut/b"}))
        self.assertIn("0" * 64, text)

    def test_a_scope_hides_the_rest(self) -> None:
        folder = self.folder("\u00c9t\u00e9")
        others = self.folder("other"), self.file("outside"), self.file("lost", parent="gone")
        page = self.leaf(folder, self.file("in", parent=folder["id"]), *others)
        self.assertEqual(self.recover(page, scope="/e\u0301T\u00c9", lost=["gone"])[0], 0)
        self.assertEqual(contents(self.out), {"\u00c9t\u00e9": None, "\u00c9t\u00e9/in": b"x"})

    def test_sharing_is_listed_and_what_was_not_read_is_unknown(self) -> None:
        grants = [{"grantee": {"kind": "anyone"}, "role": "read", "link": {}}]
        folder = {**self.folder("open"), "sharing": "inherited"}
        forms = {"own": {"own": grants}, "old": {"pending": {"last": grants}}, "new": {"pending": {}}, "none": None}
        files = [{**self.file(name, parent=folder["id"]), "sharing": form} for name, form in forms.items()]
        self.assertEqual(self.recover(self.leaf(folder, *files), sharing={"root": {"own": []}, "listed_at": "t"})[0], 0)
        code, text = tool(self.bucket.root, "contoso", "ada", "latest", "--sharing")
        found = {line["path"]: (line["grants"], line["is_outdated"]) for line in map(json.loads, text.splitlines())}
        known = {"/": ([], False), "/open/own": (grants, False), "/open/old": (grants, True)}
        self.assertEqual((code, found), (0, {**known, "/open/new": (None, False), "/open/none": (None, False)}))

    def test_versions_take_no_files_name(self) -> None:
        file, rival = self.file("a.txt"), self.file("a (version 1.0).txt", b"rival")
        entries = [("d", "1.0", b"1"), ("d", "/../2", b"2"), ("other drive", "3.0", b"3")]
        versions = [
            {"drive_id": d, "version": {"version_id": v}, "checksum": self.blob(b), "size": 1} for d, v, b in entries
        ]
        versions.append({"drive_id": "d", "version": {"version_id": "purged"}})
        self.document(f"drive/index/ada/files/{file['id']}.json", {"versions": versions})
        self.document(f"drive/index/ada/files/{rival['id']}.json", {})
        code, text = self.recover(self.leaf(file, rival), "--versions")
        older = {"a (version 1.0) (2).txt": b"1", "a (version _.._2).txt": b"2"}
        self.assertEqual((code, contents(self.out)), (2, {"a.txt": b"x", "a (version 1.0).txt": b"rival", **older}))
        self.assertIn("(version purged).txt: never stored", text)

    def test_mistakes_get_a_plain_message(self) -> None:
        self.recover(self.leaf(self.file("a")))
        root = self.bucket.root
        for (code, text), message in [
            (tool(root, "contoso", passphrase="wrong"), "passphrase or the tenant id is wrong"),
            (tool(self.temp / "nowhere", "contoso"), "not a copy of the tenant's bucket"),
            (tool(root, "contoso", "bob"), "No owners match bob"),
            (tool(root, "contoso", "ada", "yesterday", self.out), "no snapshot yesterday"),
            (tool(root, "contoso", "ada", "latest", self.out), "not empty"),
            (tool(root), "usage"),
        ]:
            self.assertEqual(code, 1)
            self.assertIn(message, text)


class Served(Case):
    def serve(self, *flags: object) -> None:
        self.env = {"HOME": str(self.temp), "TMPDIR": str(self.temp)}
        command = [SVC, "demo", "--serve", *flags]
        server = subprocess.Popen(
            command, cwd=self.temp, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        # The settings are followed by a blank line and some advice.
        lines = list(itertools.takewhile(str.strip, server.stdout))
        self.env.update(shlex.split(line)[1].split("=", 1) for line in lines if line.startswith("export "))
        self.assertIn("SVC_STORE_ENDPOINT", self.env, lines)
        self.store = Path(self.env["SVC_STORE_ENDPOINT"].removeprefix("file://"))

    def svc(self, *args: str) -> None:
        done = subprocess.run(
            [SVC, *args], cwd=self.temp, env=self.env, capture_output=True, text=True, timeout=300, check=False
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def tool(self, *args: object, code: int = 0) -> str:
        result = tool(self.store, self.env["SVC_TENANT_ID"], *args, passphrase=self.env["SVC_ENCRYPTION_PASSPHRASE"])
        self.assertEqual(result[0], code, result[1])
        return result[1]

    def assert_holds(self, root: Path, expected: dict[str, bytes | None]) -> None:
        found = contents(root)
        self.assertEqual(sorted(found), sorted(expected))
        self.assertEqual([name for name in found if found[name] != expected[name]], [])


class WrittenBySvc(Served):
    def test_a_drive(self) -> None:
        source, ada = self.temp / "source", "ada@example.com"
        for folder in ("Empty", "Many", "Docs/Größen"):
            (source / folder).mkdir(parents=True)
        for n in range(200):  # Enough for a tree of several pages.
            (source / f"Many/{n}").write_bytes(b"x" * (n % 3))
        (source / "large.bin").write_bytes(os.urandom(64 * MIB))  # It ends in an empty frame.
        plan = source / "Docs/Größen/plan.txt"
        plan.write_bytes(b"first")
        os.utime(plan, (1_600_000_000, 1_600_000_000))
        self.serve("--from", source)
        self.svc("drive", "backup", "-o", ada)
        before = contents(source)
        plan.write_bytes(b"the second")
        (source / "Many/7").unlink()
        self.svc("drive", "backup", "-o", ada)

        self.assertIn(ada, self.tool())
        first, second = (line.split()[0] for line in self.tool(ada).splitlines())
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.tool(ada, first, self.temp / "first", "--versions")
        self.assertLess(tracemalloc.get_traced_memory()[1], 16 * MIB)
        self.assert_holds(self.temp / "first", before)
        self.assertEqual((self.temp / "first/Docs/Größen/plan.txt").stat().st_mtime, 1_600_000_000)
        self.tool(ada, second, self.temp / "second", "--versions")
        self.assert_holds(self.temp / "second", {**contents(source), "Docs/Größen/plan (version 1.0).txt": b"first"})

        plan.write_bytes(b"and the third")
        self.svc("drive", "backup", "-o", ada, "--folder", "/docs")
        self.tool(ada, "latest", self.temp / "scoped")
        self.assert_holds(self.temp / "scoped", {k: v for k, v in contents(source).items() if k.startswith("Docs")})

        (blob,) = self.store.glob(f"*/drive/data/*/{hashlib.sha256(before.pop('large.bin')).hexdigest()}")
        stored = bytearray(blob.read_bytes())
        self.assertEqual(stored[:5], b"SVCE\2")
        stored[40 * MIB] ^= 1
        blob.write_bytes(stored)
        self.assertIn("large.bin: damaged", self.tool(ada, first, self.out, code=2))
        self.assert_holds(self.out, before)

    def control(self, route: str, **body: object) -> None:
        request = urllib.request.Request(
            f"{self.env['SVC_LOGIN_URL']}/_sim/{route}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    def test_compressed_files(self) -> None:
        source, ada = self.temp / "source", "ada@example.com"
        source.mkdir()
        (source / "large.csv").write_bytes(os.urandom(32 * MIB + 1).hex().encode())
        (source / "small.csv").write_bytes(b"1,2,3\n" * 1000)
        self.serve("--from", source)
        self.svc("drive", "backup", "-o", ada)

        self.assertEqual(sorted(blob.read_bytes()[4] for blob in self.store.glob("*/drive/data/*/*")), [3, 4])
        self.tool(ada, "latest", self.out)
        self.assert_holds(self.out, contents(source))

    def test_a_version_that_is_a_patch(self) -> None:
        user = "new@example.com"
        self.serve()
        self.control("users", user=user)
        for size in (MIB, MIB + 1000):  # With one seed, the shorter is the start of the longer.
            self.control("files", user=user, path="deck", size=size, seed=1)
        self.svc("drive", "backup", "-o", user)

        patch, _ = sorted(blob.stat().st_size for blob in self.store.glob("*/drive/data/*/*"))
        self.assertLess(patch, 2000)
        self.tool(user, "latest", self.out, "--versions")
        current = (self.out / "deck").read_bytes()
        self.assertEqual(len(current), MIB + 1000)
        self.assert_holds(self.out, {"deck": current, "deck (version 1.0)": current[:MIB]})

    def test_a_site(self) -> None:
        site = "https://example.sharepoint.com/sites/engineering"
        self.serve()
        self.svc("site", "backup", "--site", site)
        self.tool(site, "latest", self.out, "--versions")
        self.assertEqual(sorted(os.listdir(self.out)), ["Designs", "Documents"])
        self.assertEqual(len(list(self.out.rglob("* (version 1.0).*"))), 1)
        tops = [json.loads(line) for line in self.tool(site, "latest", "--sharing").splitlines()]
        self.assertEqual(sorted(top["drive"] for top in tops), ["Designs", "Documents"])
        self.assertIn("site_group", {grant["grantee"]["kind"] for grant in tops[0]["grants"]})
