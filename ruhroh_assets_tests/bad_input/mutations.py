"""Seeded changes to a file: to its bytes, or to the values that it holds."""

import copy
import csv
import io
import json
import os
import re
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

# A longer search: FUZZ_SCALE=30 FUZZ_SEED=2 pytest -k 'fuzz or mutated'
SCALE, SEED = float(os.environ.get("FUZZ_SCALE", 1)), os.environ.get("FUZZ_SEED", "1")

NUMBERS = [0, -1, 0.5, -0.0, 1e308, -1e308, 5e-324, 2**31, 2**53 + 1, 2**63, 10**30, 10**400]
TIMES = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999-12-31T23:59:59Z"]
TIMES += ["0001-01-01", "9999-12-31", "0000-00-00", "2026-02-30", "2026-07-01T12:00:00", "99999"]
TEXTS = ["", " ", "\0", "a\ud800", "\udfff", "é\u202e", "²", "٣", "a" * 5000, "../..", "/", "*["]
TEXTS += ["NaN", "-Infinity", "1e999", "1e999999999", "1e-999999999", "9" * 5000, "9" * 19, "-1"]
# Unquoted in JSON, where Python can't write them.
BARE = ["NaN", "Infinity", "1e4000", "1e-4000", "1e999999999", "1e" + "9" * 30, "9" * 5000]
OTHERS = [None, True, False, [], {}, [None], [[]], [{}], {"": None}, {"\ud800": 1}, ["a", 1]]
_PIECES = [b"\0", b"\xff", b"\xed\xa0\x80", b"\xef\xbb\xbf", b"\n", b"\r", b'"', b"\\", b",", b"{"]
_PIECES += [b"[" * 300, b"\\ud800", b'"\\UFFFFFFFF"', b"&a [*a]", b"!!binary ", b"? ", b"9" * 30]


def places(value):
    """Every container and key inside `value`."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def _odd(value, chance, bare):
    numbers = NUMBERS + [f"<{text}>" for text in BARE if bare]
    if chance.random() < 0.4:
        return copy.deepcopy(chance.choice(numbers + TIMES + TEXTS + 3 * OTHERS))
    if re.match(r"\d{4}-\d\d", str(value)):
        return chance.choice(TIMES)
    if isinstance(value, str):
        return chance.choice(TEXTS + [value + text for text in TEXTS[:5]])
    return copy.deepcopy(chance.choice(numbers if type(value) in (int, float) else OTHERS))


def mutate(document, chance, *, bare=False):
    """One change, in place."""
    if not (spots := list(places(document))):
        return
    (parent, key), (other, other_key) = chance.choice(spots), chance.choice(spots)
    match chance.randrange(10):
        case 0:
            del parent[key]
        case 1 if isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        case 1:
            parent[chance.choice(TEXTS)] = parent.pop(key)
        case 2:
            parent[key] = copy.deepcopy(other[other_key])
        case _:
            parent[key] = _odd(parent[key], chance, bare)


def _changed(document, chance, *, bare=False):
    holder = [document]
    for _ in range(chance.choice([1, 1, 2, 3])):
        mutate(holder, chance, bare=bare)
    return holder[0] if holder else None


def _json(document):
    return re.sub(r'"<([\w-]+)>"', r"\1", json.dumps(document)).encode()


def _csv(content, chance):
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig", "replace"))))
    for _ in range(chance.choice([1, 2, 3])):
        mutate(chance.choice(rows), chance)
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="replace")


def _parquet(content, chance):
    table, out = pq.read_table(pa.BufferReader(content)), io.BytesIO()
    kinds = [(2**63 - 1, pa.timestamp("ms")), (2**31 - 1, pa.date32()), (2**64 - 1, pa.uint64())]
    kinds += [(-(2**62), pa.timestamp("us", "UTC")), (2**62, pa.duration("s")), (None, pa.null())]
    kinds += [(b"\xff", pa.binary()), (float("nan"), pa.float64()), ({"a": [1]}, None)]
    kinds += [([2**62], pa.list_(pa.timestamp("ms"))), ([(1, 2)], pa.map_(pa.int8(), pa.int8()))]
    (value, kind), index = chance.choice(kinds), chance.randrange(table.num_columns)
    column = pa.array([value] * len(table), kind)
    pq.write_table(table.set_column(index, chance.choice(table.column_names), column), out)
    return out.getvalue()


def _archive(content, chance):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        chosen = chance.choice(old.namelist())
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, mutated(name, part, chance) if name == chosen else part)
    return out.getvalue()


def _bytes(content, chance):
    start = chance.randrange(len(content) + 1)
    end = start + chance.choice([0, 1, 1, 8, 100])
    piece = chance.choice([b"", chance.randbytes(1), 2 * content[start:end], *_PIECES])
    return content[:start] if chance.random() < 0.15 else content[:start] + piece + content[end:]


def mutated(name, content, chance):
    match name.rpartition(".")[2] if chance.random() < 0.8 else "bytes":
        case "json":
            return _json(_changed(json.loads(content), chance, bare=True))
        case "jsonl":
            lines = [json.loads(line) for line in content.splitlines() if line.strip()]
            for _ in range(chance.choice([1, 2, 3])):
                mutate(lines, chance, bare=True)
            return b"".join(_json(line) + b"\n" for line in lines)
        case "yaml":
            return _json(_changed(yaml.load(content, yaml.BaseLoader), chance))
        case "csv":
            return _csv(content, chance)
        case "parquet":
            return _parquet(content, chance)
        case "eval" | "xlsx":
            return _archive(content, chance)
    return _bytes(content, chance)
