"""The binary container that model files and counts files share. It has four parts, in order:

1. a prefix: the magic bytes, the format's version, and the lengths of the next two parts;
2. a JSON header, whose entry "arrays" lists each array's name, type and shape;
3. those arrays, little-endian and in C order, with no padding;
4. the SHA-256 digest of all the above.
"""

import hashlib
import io
import json
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

PREFIX = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of header and of arrays
DIGEST_BYTES = 32
TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("uint8", "int32", "uint32", "int64", "float32", "float64")
}

Arrays = dict[str, np.ndarray]
Header = dict[str, Any]


class Unreadable(Exception):
    """A damaged or foreign file. The text completes a sentence that begins with its name."""


def require(valid: object, problem: str) -> None:
    """Refuse a file's content. `Container.blamed` puts the file's name before the problem."""
    if not valid:
        raise ValueError(f"{problem}.")


@dataclass(frozen=True)
class Container:
    """The reader and writer of one kind of file."""

    kind: str  # as in "a model file"
    content: str  # as in "a valid model"
    magic: bytes
    version: int  # the latest

    def write(
        self, file: IO[bytes], header: Header, arrays: Arrays, version: int | None = None
    ) -> None:
        listing = [[name, array.dtype.name, array.shape] for name, array in arrays.items()]
        text = json.dumps(
            header | {"arrays": listing}, allow_nan=False, sort_keys=True, separators=(",", ":")
        ).encode()
        blocks = [np.ascontiguousarray(array, TYPES[array.dtype.name]) for array in arrays.values()]
        array_bytes = sum(block.nbytes for block in blocks)
        prefix = PREFIX.pack(self.magic, version or self.version, len(text), array_bytes)
        digest = hashlib.sha256()
        for part in (memoryview(prefix + text), *(block.data for block in blocks)):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())

    def to_bytes(self, header: Header, arrays: Arrays, version: int | None = None) -> bytes:
        file = io.BytesIO()
        self.write(file, header, arrays, version)
        return file.getvalue()

    def read(self, file: IO[bytes]) -> tuple[int, Header, Arrays]:
        """Give the version, header and read-only arrays. No declared size is allocated."""
        prefix = file.read(PREFIX.size)
        if not prefix:
            raise Unreadable("is empty.")
        if not self.magic.startswith(prefix[: len(self.magic)]):
            is_counts = prefix.startswith(COUNTS_FILE.magic)
            hint = " It holds counts: train a model on them." if is_counts else ""
            raise Unreadable(f"is not a ppfdt {self.kind} file.{hint}")
        if len(prefix) < PREFIX.size:
            raise Unreadable(f"is truncated: it has only {len(prefix)} bytes.")
        _, version, header_bytes, array_bytes = PREFIX.unpack(prefix)
        if version > self.version:
            raise Unreadable(
                f"has format version {version}, and this release reads up to version "
                f"{self.version}. It needs a newer ppfdt."
            )
        rest = memoryview(file.read())
        end = header_bytes + array_bytes
        if len(rest) != end + DIGEST_BYTES:
            damage = "truncated" if len(rest) < end + DIGEST_BYTES else "corrupt"
            raise Unreadable(
                f"is {damage}: it has {PREFIX.size + len(rest):,} bytes and should have "
                f"{PREFIX.size + end + DIGEST_BYTES:,}."
            )
        digest = hashlib.sha256(prefix)
        digest.update(rest[:end])
        if digest.digest() != rest[end:]:
            raise Unreadable("is corrupt: its checksum does not match its content.")
        require(version > 0, "there is no format version 0")
        header = json.loads(bytes(rest[:header_bytes]))
        require(type(header) is dict and type(header.get("arrays")) is list, "it lists no arrays")
        listing = header.pop("arrays")
        return version, header, split_arrays(listing, rest[header_bytes:end])

    def holds(self, path: Any) -> bool:
        """Tell, by its first bytes, whether a file is of this kind."""
        with open(path, "rb") as file:
            return file.read(len(self.magic)) == self.magic

    @contextmanager
    def blamed(self, name: str) -> Iterator[None]:
        """Turn whatever bad content raises into a ValueError that names the file."""
        invalid = f"{name} is not a valid {self.content}"
        try:
            yield
        except Unreadable as error:
            raise ValueError(f"{name} {error}") from None
        except KeyError as error:
            raise ValueError(f"{invalid}: its header lacks {error}.") from None
        except (ValueError, TypeError, IndexError, ArithmeticError, RecursionError) as error:
            raise ValueError(f"{invalid}: {error}") from None


# A transfer in text mode damages either magic.
MODEL_FILE = Container("model", "model", b"\x89PPFDT\r\n", 3)
COUNTS_FILE = Container("counts", "file of counts", b"\x89PPFDC\r\n", 1)


def split_arrays(listing: list[Any], data: memoryview) -> Arrays:
    """Cut the bytes into views, by a listing of [name, type, shape] that is not trusted."""
    arrays: Arrays = {}
    for name, kind, shape in listing:
        require(type(name) is str and name not in arrays, "an array lacks a name of its own")
        require(kind in TYPES, f"{name!r} has an unknown type")
        valid = type(shape) is list and len(shape) <= 8
        require(valid and all(type(n) is int and n > 0 for n in shape), f"{name!r} has a bad shape")
        size = math.prod(shape) * TYPES[kind].itemsize
        require(size <= len(data), f"{name!r} runs past the end")
        arrays[name] = np.frombuffer(data[:size], TYPES[kind]).reshape(shape)
        data = data[size:]
    require(not len(data), "some bytes belong to no array")
    return arrays
