#!/usr/bin/env python3
"""Recovers files and mail from a local copy of an svc bucket, without svc. It follows docs/format.md.

The passphrase is read from SVC_ENCRYPTION_PASSPHRASE, or asked for.
Exit codes: 0 success, 1 failure, 2 finished, but not everything is there and current.
"""

from __future__ import annotations

import argparse
import getpass
import hashlib
import io
import itertools
import json
import os
import re
import struct
import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast
from urllib.parse import quote

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

MIB = 1 << 20
MAX_DOCUMENT = 256 * MIB
MAX_WHOLE = 64 * MIB
"""Neither a patch nor its base is larger."""
Json = dict[str, Any]


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def encode_id(text: str) -> str:
    return quote(text, safe=",!").replace("~", "%7E")


def unseal(key: bytes, sealed: bytes, associated: bytes) -> bytes:
    """Opens `IV | tag | ciphertext`."""
    require(len(sealed) >= 28, "it is cut short")
    return AESGCM(key).decrypt(sealed[:12], sealed[28:] + sealed[12:28], associated)


def unwrap_key(wrapped: bytes, tenant: str, passphrase: str) -> bytes:
    require(len(wrapped) == 107 and wrapped.startswith(b"SVCK\1\1"), "_meta/dek.enc is damaged, or of a newer version")
    log_n, r, p, salt = struct.unpack(">BII32s", wrapped[6:47])
    require(log_n >= 14 and 0 < 128 * r << log_n <= 512 * MIB and 0 < p <= 16, "_meta/dek.enc has unsafe scrypt costs")
    tenant_id = tenant.lower().encode()
    scrypt = Scrypt(salt + struct.pack(">H", len(tenant_id)) + tenant_id, 32, 1 << log_n, r, p)
    try:
        return unseal(scrypt.derive(unicodedata.normalize("NFC", passphrase).encode()), wrapped[47:], wrapped[:47])
    except InvalidTag:
        raise ValueError("The passphrase or the tenant id is wrong.") from None


class Chunks(io.RawIOBase):
    """Pieces of bytes as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = filter(None, chunks)

    def read(self, _size: int = -1) -> bytes:
        return next(self.chunks, b"")


def decompress(chunks: Iterator[bytes], base: bytes | None = None) -> Iterator[bytes]:
    """Yields what a run of zstd frames holds. With a `base`, they are a patch."""
    prefix = zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT) if base else None
    source = cast(BinaryIO, Chunks(chunks))
    reader = zstandard.ZstdDecompressor(prefix).stream_reader(source, MAX_WHOLE, read_across_frames=True)
    try:
        yield from iter(lambda: reader.read(MIB), b"")
    except zstandard.ZstdError:
        raise ValueError("damaged: it cannot be decompressed") from None


def at_most(size: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        size -= len(chunk)
        require(size >= 0, "damaged: it holds more than was recorded")
        yield chunk


class Bucket(NamedTuple):
    root: Path
    data_key: bytes

    def decrypt(self, key: str, as_legacy: bool = False) -> Iterator[bytes]:
        """Yields an object's plaintext. None of it can be trusted until the iteration has ended."""
        scope = key[: key.rindex("/") + 1].encode()
        with (self.root / key).open("rb") as file:
            header = b"" if as_legacy else file.read(5)
            if header in (b"SVCE\2", b"SVCE\4"):
                iv = file.read(32)
                object_key = HKDF(SHA256(), 32, iv, header + iv + scope).derive(self.data_key)
                for number in itertools.count():
                    frame = file.read(28 + MIB)
                    is_last = len(frame) < 28 + MIB
                    yield unseal(object_key, frame, struct.pack(">Q?", number, is_last))
                    if is_last:
                        return
            is_legacy = header not in (b"SVCE\1", b"SVCE\3")
            require(not is_legacy or header[:4] != b"SVCE", f"envelope version 0x{header[4:].hex()} is unknown")
            file.seek(0 if is_legacy else 5)
            iv, tag = file.read(12), file.read(16)
            require(len(tag) == 16, "it is cut short")
            cipher = Cipher(algorithms.AES(self.data_key), modes.GCM(iv, tag)).decryptor()
            cipher.authenticate_additional_data(b"" if is_legacy else header + scope)
            while chunk := file.read(MIB):
                yield cipher.update(chunk)
            yield cipher.finalize()

    def read(self, key: str, consume: Callable[[Iterator[bytes]], bytes]) -> bytes:
        with (self.root / key).open("rb") as file:
            is_compressed = file.read(5) in (b"SVCE\3", b"SVCE\4")
        try:
            return consume(decompress(self.decrypt(key)) if is_compressed else self.decrypt(key))
        except (InvalidTag, ValueError):
            with suppress(InvalidTag, ValueError):  # A legacy IV can look like a header.
                return consume(self.decrypt(key, as_legacy=True))
            raise

    def document(self, key: str, is_page: bool = False) -> Json:
        require((self.root / key).stat().st_size <= MAX_DOCUMENT + MIB, "the document is too large")
        packed = self.read(key, b"".join)
        require(zstandard.frame_content_size(packed) <= MAX_DOCUMENT, "the document is too large")
        text = zstandard.decompress(packed, max_output_size=MAX_DOCUMENT)
        document = json.loads(text)
        require(document["format"] in (1, 2), f"format {document['format']} is unknown")
        own_key = document["key"] + (hashlib.sha256(text).hexdigest() if is_page else "")
        require(own_key == key, "another document is in its place")
        return dict(document["body"])


def free_path(folder: Path, name: str, label: str = "") -> Path:
    """An unused path directly in `folder`, as close to `name` as common file systems allow."""
    name = re.sub(r'[\x00-\x1f\ud800-\udfff/\\:*?"<>|]|[. ]\Z|\A\Z', "_", name)
    name = re.sub(r"(?i)\A(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z))", "_", name)
    stem, extension = os.path.splitext(name)
    if len(extension) > 16:
        stem, extension = name, ""
    label = re.sub(r"[^\w .()-]", "_", label[:40], flags=re.ASCII)
    endings = (label + (f" ({n})" if n > 1 else "") + extension for n in itertools.count(1))
    paths = (folder / (stem.encode()[: 255 - len(end.encode())].decode(errors="ignore") + end) for end in endings)
    return next(path for path in paths if not os.path.lexists(path))


def set_time(path: Path, time: str | None) -> None:
    if time:
        seconds = datetime.fromisoformat(time[:19] + "+00:00").timestamp()
        os.utime(path, (seconds, seconds))


def vouches(tags: Json, seen: Json) -> bool:
    def same(field: str) -> bool:
        return tags.get(field) is not None and tags[field] == seen.get(field)

    def differ(field: str) -> bool:
        return tags.get(field) is not None and seen.get(field) is not None and not same(field)

    if differ("size") or differ("quick_xor_hash"):
        return False
    same_hash = tags.get("size") == 0 or same("quick_xor_hash")
    if tags.get("ctag") and seen.get("ctag"):
        return same("etag") or (same("ctag") and (same_hash or tags.get("modified_at") == seen.get("modified_at")))
    return same("etag") or (same_hash and same("modified_at"))


UNKNOWN: Json = {}


def access(sharing: Json | str) -> Json:
    """An item's own grants, which are None if they are unknown."""
    forms = sharing if isinstance(sharing, dict) else UNKNOWN
    last = (forms.get("pending") or {}).get("last")
    return {"grants": forms.get("own", last), "is_outdated": last is not None}


def file_name(record: Json) -> str:
    """A message is named by its date and subject. What is not stored as MIME stays JSON."""
    ((kind, details),) = (record.get("mail") or {"folder": None}).items()
    if kind == "folder":
        return str(record["name"])
    envelope = details.get("envelope") or {}
    time = envelope.get("received_at") or envelope.get("sent_at") or details.get("starts_at")
    date = time[:19].replace("T", " ").replace(":", "") + " " if time else ""
    is_json = ((record.get("content") or {}).get("mail") or {}).get("payload_format") == "json"
    return f"{date}{record['name'].strip()[:60].rstrip()}.{'json' if is_json else 'eml'}"


class Item(NamedTuple):
    """As little of a record as is needed, since those of a whole drive are held in memory."""

    id: str
    name: str
    is_file: bool = False
    time: str | None = None
    checksum: str | None = None
    size: int = 0
    is_stale: bool = False
    sharing: Json | None = None
    """None if it inherits, and empty if that is unknown."""

    @staticmethod
    def of(record: Json) -> Item:
        content = record.get("content") or {}
        is_stale = bool(content) and not vouches(content["tags"], record.get("seen") or {})
        times = content["tags"] if is_stale else record.get("file_system_info") or {}
        time = times.get("modified_at") or record.get("last_modified_at")
        sharing = None if record.get("sharing") == "inherited" else record.get("sharing") or UNKNOWN
        is_file = record["kind"] == "file"
        checksum, size = content.get("checksum"), content.get("size", 0)
        return Item(record["id"], file_name(record), is_file, time, checksum, size, is_stale, sharing)


class Reader:
    """Reads one owner's backups. What goes wrong is named and counted, and does not stop the rest."""

    def __init__(self, bucket: Bucket, workload: str, owner: str) -> None:
        self.bucket, self.workload, self.owner = bucket, workload, owner
        self.is_mail = workload == "mail"
        self.files = self.problems = 0
        self.children: dict[str, list[Item]] = {}

    def key(self, area: str, name: str) -> str:
        return f"{self.workload}/{area}/{self.owner}/{name}"

    def report(self, subject: object, problem: str) -> None:
        self.problems += 1
        print(printable(f"[x] {subject}: {problem}"), file=sys.stderr)

    @contextmanager
    def attempt(self, subject: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self.report(subject, "damaged: it does not decrypt" if isinstance(error, InvalidTag) else str(error))

    def names(self) -> list[str]:
        key = self.key("_meta", "names.json")
        with self.attempt(key):
            if (self.bucket.root / key).exists():
                profile = self.bucket.document(key)["profile"]
                return [name for name in (*profile["names"], profile.get("display_name")) if name]
        return []

    def snapshots(self) -> list[str]:
        return sorted(path.stem for path in (self.bucket.root / self.key("manifests", "")).glob("*.json"))

    def manifest(self, snapshot: str) -> Json:
        return self.bucket.document(self.key("manifests", f"{snapshot}.json"))

    def read_tree(self, name: str) -> None:
        key = self.key("tree", encode_id(name))
        with self.attempt(f"{key}, which lists files"):
            page = self.bucket.document(key, is_page=True)
            for child in page.get("branch") or []:
                self.read_tree(child["page"])
            for entry, record in page.get("leaf") or []:
                if entry.startswith("c/"):
                    self.children.setdefault(record["parent_id"], []).append(Item.of(record))

    def recover(self, manifest: Json, output: Path, with_versions: bool) -> None:
        scope = [fold(part) for part in (manifest.get("scope") or "").split("/") if part]
        if not manifest["healthy"]:
            self.report(manifest["snapshot_id"], "the backup did not store everything")
        for tree in manifest["drives"]:
            drive = tree["drive"]
            with self.attempt(drive["name"]):
                if tree.get("stale"):
                    self.report(drive["name"], f"stale: as an earlier backup saw it ({tree['stale']})")
                self.children, problems = {}, self.problems
                if tree.get("root_page"):
                    self.read_tree(tree["root_page"])
                lost = set(tree.get("lost") or [])
                if self.problems > problems:  # A damaged page cuts off the children of the folders that it held.
                    known = {item.id for items in self.children.values() for item in items}
                    lost |= self.children.keys() - known - {tree["root_id"]}
                if lost and not scope:
                    self.children.setdefault(tree["root_id"], []).append(Item("/lost", "lost+found"))
                    self.children["/lost"] = [Item(parent, parent) for parent in sorted(lost)]
                top = output if drive.get("is_primary") and not self.is_mail else free_path(output, drive["name"])
                top.mkdir(exist_ok=True)
                for item, folder in self.write_folder(tree["root_id"], top, scope):
                    if with_versions and item.checksum and not self.is_mail:
                        with self.attempt(f"The versions of {folder}{os.sep}{item.name}"):
                            self.write_versions(item, folder, drive["id"], manifest)

    def print_sharing(self, manifest: Json) -> None:
        """Prints a line of JSON for the top of each drive, and for each item that does not inherit."""
        scope = [fold(part) for part in (manifest.get("scope") or "").split("/") if part]
        for tree in manifest["drives"]:
            name, of_drive = tree["drive"]["name"], dict(tree.get("sharing") or {})
            print(json.dumps({"drive": name, "path": "/", **access(of_drive.pop("root", UNKNOWN)), **of_drive}))
            if not of_drive or not tree.get("root_page"):
                continue
            self.children = {}
            self.read_tree(tree["root_page"])
            folders = [(lost, f"/lost+found/{lost}", scope) for lost in tree.get("lost") or [] if not scope]
            folders.append((tree["root_id"], "", scope))
            while folders:
                folder_id, folder, rest = folders.pop()
                for item in self.children_in_scope(folder_id, rest):
                    path = f"{folder}/{item.name}"
                    if item.sharing is not None:
                        print(json.dumps({"drive": name, "path": path, **access(item.sharing)}))
                    if not item.is_file:
                        folders.append((item.id, path, rest[1:]))

    def children_in_scope(self, folder_id: str, scope: list[str]) -> list[Item]:
        items = self.children.pop(folder_id, [])
        return [item for item in items if not scope or (not item.is_file and fold(item.name) == scope[0])]

    def write_folder(self, folder_id: str, folder: Path, scope: list[str]) -> Iterator[tuple[Item, Path]]:
        """Yields each file once its siblings are written, so that no older version can take their names."""
        items = self.children_in_scope(folder_id, scope)
        for item in items:
            subject = f"{folder}{os.sep}{item.name}"
            with self.attempt(subject):
                path = free_path(folder, item.name)
                if item.is_file:
                    self.write_file({"checksum": item.checksum, "size": item.size}, path, item.time)
                else:
                    path.mkdir()
                    yield from self.write_folder(item.id, path, scope[1:])
                    set_time(path, item.time)
                if item.is_stale:
                    self.report(subject, "stale: recovered, but a later change was never stored")
                if path.name != item.name and not (self.is_mail and item.is_file):
                    print(printable(f"[!] {subject} is saved as {path.name}"), file=sys.stderr)
        yield from ((item, folder) for item in items if item.is_file)

    def write_versions(self, item: Item, folder: Path, drive_id: str, manifest: Json) -> None:
        index = self.bucket.document(self.key("index", f"files/{encode_id(item.id)}.json"))
        rows = [r for r in index.get("rows") or [] if r.get("checksum") and r["snapshot_id"] <= manifest["snapshot_id"]]
        written = {item.checksum}
        for entry in rows + [v for v in index.get("versions") or [] if not v.get("pruned")]:
            version, checksum = entry.get("version") or {}, entry.get("checksum")
            time = version.get("last_modified_at") or entry.get("last_modified_at")
            is_later = "snapshot_id" not in entry and (time or "")[:19] > manifest["created_at"][:19]
            if entry["drive_id"] == drive_id and checksum not in written and not is_later:
                path = free_path(folder, item.name, f" (version {version.get('version_id') or entry['snapshot_id']})")
                with self.attempt(path):
                    self.write_file(entry, path, time)
                    written.add(checksum)

    def read_blob(self, blob: Json, consume: Callable[[Iterator[bytes]], bytes]) -> bytes:
        return self.bucket.read(self.key("data", encode_id(blob["checksum"])), consume)

    def write_file(self, content: Json, path: Path, time: str | None) -> None:
        checksum, patch = content.get("checksum"), content.get("patch")
        require(checksum, "never stored")
        partial = path.with_name(f".{os.urandom(8).hex()}.partial")

        def write(chunks: Iterator[bytes]) -> bytes:
            digest = hashlib.sha256()
            with partial.open("wb") as file:
                for chunk in at_most(content["size"], chunks):
                    digest.update(chunk)
                    file.write(chunk)
            return digest.digest()

        try:
            if patch:
                base = self.read_blob(patch["base"], lambda chunks: b"".join(at_most(MAX_WHOLE, chunks)))
                digest = self.read_blob(patch["blob"], lambda chunks: write(decompress(chunks, base)))
            else:
                digest = self.read_blob(content, write)
            require(digest.hex() == checksum, "damaged: its SHA-256 does not match")
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
        self.files += 1
        set_time(path, time)


def run(args: argparse.Namespace) -> int:
    roots = [r for r in (args.bucket, args.bucket / f"svc-{args.tenant.lower()}") if (r / "_meta/dek.enc").is_file()]
    require(roots, f"{args.bucket} is not a copy of the tenant's bucket: it has no _meta/dek.enc.")
    passphrase = os.environ.get("SVC_ENCRYPTION_PASSPHRASE") or getpass.getpass("Passphrase: ")
    bucket = Bucket(roots[0], unwrap_key((roots[0] / "_meta/dek.enc").read_bytes(), args.tenant, passphrase))
    readers = [Reader(bucket, p.parts[-3], p.name) for p in sorted(bucket.root.glob("*/manifests/*")) if p.is_dir()]
    readers = [reader for reader in readers if reader.is_mail or not args.mail]
    if not args.owner:
        for reader in readers:
            print(printable("  ".join([reader.workload, reader.owner, *reader.names()])))
        return 2 if any(reader.problems for reader in readers) else 0

    wanted = fold(args.owner)
    readers = [r for r in readers if fold(r.owner) == wanted] or [r for r in readers if wanted in map(fold, r.names())]
    if len({reader.is_mail for reader in readers}) > 1:
        print("[!] This user's mailbox is backed up too. --mail reads that instead.", file=sys.stderr)
        readers = [reader for reader in readers if not reader.is_mail]
    require(len(readers) == 1, f"{len(readers) or 'No'} owners match {args.owner}. Leave it out to list their ids.")
    reader, snapshots = readers[0], readers[0].snapshots()
    if not args.snapshot:
        for snapshot in snapshots:
            with reader.attempt(snapshot):
                manifest = reader.manifest(snapshot)
                health = "healthy" if manifest["healthy"] else "unhealthy"
                print(
                    printable(f"{snapshot}  {manifest['created_at'][:19]}Z  {health}  {manifest.get('scope') or '/'}")
                )
        return 2 if reader.problems else 0

    snapshot = snapshots[-1] if snapshots and args.snapshot == "latest" else args.snapshot
    require(snapshot in snapshots, f"There is no snapshot {snapshot}. Leave it out to list them.")
    require(args.output or args.sharing, "Name a directory to recover into.")
    require(not (args.output and args.sharing), "--sharing recovers no files. Leave the directory out.")
    with reader.attempt(snapshot):
        manifest = reader.manifest(snapshot)
    require(not reader.problems, "That snapshot cannot be read. Try another.")
    if args.sharing:
        reader.print_sharing(manifest)
        return 2 if reader.problems else 0
    args.output.mkdir(parents=True, exist_ok=True)
    require(not any(args.output.iterdir()), f"{args.output} is not empty.")
    reader.recover(manifest, args.output, args.versions)
    what = f"{manifest.get('scope') or '/'} of {snapshot}"
    print(printable(f"Recovered {what}. Files: {reader.files}. Problems: {reader.problems}."))
    return 2 if reader.problems else 0


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bucket", type=Path, help="a copy of the bucket, or a directory store")
    parser.add_argument("tenant", help="the tenant id")
    parser.add_argument("owner", nargs="?", help="an id or a name; without it, owners are listed")
    parser.add_argument("snapshot", nargs="?", help="an id, or 'latest'; without it, snapshots are listed")
    parser.add_argument("output", nargs="?", type=Path, help="a new or empty directory")
    parser.add_argument("--mail", action="store_true", help="read the user's mailbox, and not the OneDrive")
    parser.add_argument("--versions", action="store_true", help="also recover older versions, beside each file")
    parser.add_argument("--sharing", action="store_true", help="print who had access, instead of recovering")
    try:
        return run(parser.parse_intermixed_args(argv))
    except SystemExit as stop:  # argparse exits with 2, which means something else here.
        return 1 if stop.code else 0
    except (ValueError, OSError, EOFError, KeyboardInterrupt) as error:
        print(printable(f"[x] {str(error) or 'Stopped.'}"), file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
