"""Take a model file apart and put it together again, by the documented format alone."""

import hashlib
import json
import math
import struct

import numpy as np

MAGIC = b"\x89PPFDT\r\n"


def sealed(content):
    return content + hashlib.sha256(content).digest()


def parse(data):
    header_bytes = struct.unpack_from("<Q", data, 12)[0]
    header, arrays, at = json.loads(data[28 : 28 + header_bytes]), {}, 28 + header_bytes
    for name, kind, shape in header.pop("arrays"):
        dtype = np.dtype(kind).newbyteorder("<")
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape).copy()
        at += arrays[name].nbytes
    return header, arrays


def assemble(header, arrays, version=3):
    listing = [[name, array.dtype.name, array.shape] for name, array in arrays.items()]
    text = json.dumps({"arrays": listing} | header, sort_keys=True, separators=(",", ":")).encode()
    body = b"".join(array.tobytes() for array in arrays.values())
    return sealed(MAGIC + struct.pack("<IQQ", version, len(text), len(body)) + text + body)


ODD_JSON = [
    None, True, False, -1, 0, 1, 2, 3, 7, 63, 2**31 - 2, 2**31, 2**53, 2**64, 10**400, 0.5, 1e-320,
    1e308, float("nan"), "", "bst", "histogram", "threshold", "majority", "balanced", [], [0], {},
]  # fmt: skip
ODD_FLOATS = [np.nan, np.inf, -np.inf, 0, -1, 0.5, 1e-308, 1e4, 4e4, 9e15, 1e20, -3e38, 1e308]
ODD_INTEGERS = [-2, -1, 0, 1, 2, 31, 32, 33, 63, 64, 2**30, 2**31 - 1, -(2**31), 2**53, 2**63 - 1]


def pick(random, options):
    return options[random.integers(len(options))]


def mutate_header(header, random):
    """Replace, nudge or remove one value, however deep."""
    entries, pending = [], [header]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            entries.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    holder, key = pick(random, entries)
    way = random.integers(4)
    if way == 0:
        del holder[key]
    elif way == 1 and type(holder[key]) is int:
        holder[key] += pick(random, [-2, -1, 1, 2])
    else:
        holder[key] = pick(random, ODD_JSON)


def mutate_array(arrays, random):
    """Change one value of one array, a share of its values, or all of them."""
    values = arrays[pick(random, list(arrays))].reshape(-1)
    where = random.random(values.size) < pick(random, [0, 0, 0.2, 1])
    where[random.integers(values.size)] = True
    odd = ODD_FLOATS if values.dtype.kind == "f" else ODD_INTEGERS
    with np.errstate(all="ignore"):
        new = [pick(random, odd), pick(random, odd), random.permutation(values), values + 1]
        values[where] = np.broadcast_to(pick(random, new), values.shape).astype(values.dtype)[where]


def mutant(data, random):
    """Give a changed file whose checksum is right."""
    if random.random() < 0.1:
        content = bytearray(data[:-32])
        for at in random.integers(len(content), size=pick(random, [1, 1, 20])):
            content[at] ^= 1 << int(random.integers(8))
        return sealed(bytes(content))
    header, arrays = parse(data)
    for _ in range(pick(random, [1, 1, 1, 2])):
        if random.random() < 0.25:
            mutate_header(header, random)
        else:
            mutate_array(arrays, random)
    return assemble(header, arrays, struct.unpack_from("<I", data, 8)[0])
