"""The bytes of a model file: a prefix, a JSON header, raw arrays and a checksum."""

import hashlib
import io
import json
import math
import struct
from typing import IO, Any

import numpy as np

MAGIC = b"\x89PPFDT\r\n"  # a transfer in text mode damages it
VERSION = 3
PREFIX = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of header and of arrays
DIGEST_BYTES = 32
TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("uint8", "int32", "uint32", "int64", "float32", "float64")
}

Arrays = dict[str, np.ndarray]
Header = dict[str, Any]


class Unreadable(Exception):
    """Its text completes a sentence that begins with the file's name."""


def require(valid: object, problem: str) -> None:
    if not valid:
        raise ValueError(f"{problem}.")


def write(file: IO[bytes], header: Header, arrays: Arrays, version: int = VERSION) -> None:
    listing = [[name, array.dtype.name, array.shape] for name, array in arrays.items()]
    text = json.dumps(
        header | {"arrays": listing}, allow_nan=False, sort_keys=True, separators=(",", ":")
    ).encode()
    blocks = [np.ascontiguousarray(array, TYPES[array.dtype.name]) for array in arrays.values()]
    prefix = PREFIX.pack(MAGIC, version, len(text), sum(block.nbytes for block in blocks))
    digest = hashlib.sha256()
    for part in (memoryview(prefix + text), *(block.data for block in blocks)):
        digest.update(part)
        file.write(part)
    file.write(digest.digest())


def to_bytes(header: Header, arrays: Arrays, version: int = VERSION) -> bytes:
    file = io.BytesIO()
    write(file, header, arrays, version)
    return file.getvalue()


def read(file: IO[bytes]) -> tuple[int, Header, Arrays]:
    """Give the version, header and read-only arrays. Nothing is allocated from a declared size."""
    prefix = file.read(PREFIX.size)
    if not prefix:
        raise Unreadable("is empty.")
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise Unreadable("is not a ppfdt model file.")
    if len(prefix) < PREFIX.size:
        raise Unreadable(f"is truncated: it has only {len(prefix)} bytes.")
    _, version, header_bytes, array_bytes = PREFIX.unpack(prefix)
    if version > VERSION:
        raise Unreadable(
            f"has format version {version}, and this release reads up to version {VERSION}. "
            "It needs a newer ppfdt."
        )
    rest, end = memoryview(file.read()), header_bytes + array_bytes
    if len(rest) != end + DIGEST_BYTES:
        raise Unreadable(
            f"is {'truncated' if len(rest) < end + DIGEST_BYTES else 'corrupt'}: it has "
            f"{PREFIX.size + len(rest):,} bytes and should have "
            f"{PREFIX.size + end + DIGEST_BYTES:,}."
        )
    digest = hashlib.sha256(prefix)
    digest.update(rest[:end])
    if digest.digest() != rest[end:]:
        raise Unreadable("is corrupt: its checksum does not match its content.")
    require(version > 0, "there is no format version 0")
    header = json.loads(bytes(rest[:header_bytes]))
    require(type(header) is dict and type(header.get("arrays")) is list, "it lists no arrays")
    return version, header, split(header.pop("arrays"), rest[header_bytes:end])


def split(listing: list[Any], data: memoryview) -> Arrays:
    arrays: Arrays = {}
    for name, kind, shape in listing:
        require(type(name) is str and name not in arrays, "an array lacks a name of its own")
        require(kind in TYPES, f"{name!r} has an unknown type")
        valid = type(shape) is list and len(shape) <= 8
        require(valid and all(type(n) is int and n > 0 for n in shape), f"{name!r} has a bad shape")
        size = math.prod(shape) * TYPES[kind].itemsize
        require(size <= len(data), f"{name!r} runs past the end")
        arrays[name], data = np.frombuffer(data[:size], TYPES[kind]).reshape(shape), data[size:]
    require(not len(data), "some bytes belong to no array")
    return arrays
