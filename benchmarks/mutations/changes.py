"""Seeded damage to bytes, to what a container holds, and to a message's fields."""

import gzip
import io
import re
import struct
import zipfile
from contextlib import suppress
from random import Random

from google.protobuf.descriptor import FieldDescriptor as Field
from pydicom import dcmread

_WHOLE = (0, 1, 2, 3, 7, 16, 255, 2047, 2048, 32767, 65535, 2**31 - 1)
_REAL = (0, -1, 1e-30, 1e-3, 0.3, 999, 1e30, 1e308, float("nan"), float("inf"))
_TEXT = (
    *(
        "",
        " ",
        "0",
        "-1",
        "2",
        "1e999",
        "1e-9",
        "nan",
        "9" * 30,
        "1\\2",
        "é\U0001f9e0",
        '"',
        "\0",
        "\n",
    ),
    *("x" * 300, "0001-01-01", "9999-12-31", "=1+1", ",", "id", "knn", "fourier", "flk-nn", "xlsx"),
)


def damage_bytes(content: bytes, rng: Random) -> bytes:
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(min(len(data), rng.choice((64, 360, 1400, len(data)))) + 1)
        span = rng.choice((1, 2, 4, 16, 500))
        match rng.randrange(7):
            case 0:
                data[at : at + span] = rng.randbytes(span)
            case 1:
                del data[at : at + span if rng.random() < 0.6 else None]
            case 2:
                data[at:at] = data[at : at + span] * rng.choice((1, 50))
            case 3:
                at -= at % 4
                data[at : at + 4] = struct.pack("<f", min(rng.choice(_REAL), 3e38))
            case 4:
                data[at : at + 1] = bytes(b ^ 1 << rng.randrange(8) for b in data[at : at + 1])
            case _:
                at -= at % 2
                data[at : at + 2] = struct.pack(
                    rng.choice(("<H", ">H")), rng.choice(_WHOLE) % 2**16
                )
    return bytes(data)


def damage_file(content: bytes, rng: Random) -> bytes:
    """Mostly behind the checksums and the syntax, which would stop it at the door."""
    if rng.random() < 0.7:
        with suppress(Exception):  # it is damaged already, or cannot hold the new value
            if content.startswith(b"\x1f\x8b"):
                return gzip.compress(damage_bytes(gzip.decompress(content), rng), mtime=0)
            if content.startswith(b"PK"):
                return _damage_zip(content, rng)
            if content[128:132] == b"DICM":
                return _damage_dicom(content, rng)
            if content.isascii():
                return _damage_text(content, rng)
    return damage_bytes(content, rng)


def _damage_text(content: bytes, rng: Random) -> bytes:
    word = rng.choice(list(re.finditer(rb"[\w.-]+", content)))
    return content[: word.start()] + rng.choice(_TEXT).encode() + content[word.end() :]


def _damage_zip(content: bytes, rng: Random) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        chosen = rng.choice(old.namelist() + [n for n in old.namelist() if "sheet" in n] * 6)
        for name in old.namelist():
            new.writestr(
                name, damage_file(old.read(name), rng) if name == chosen else old.read(name)
            )
    return buffer.getvalue()


def _damage_dicom(content: bytes, rng: Random) -> bytes:
    dataset, places = dcmread(io.BytesIO(content)), []
    dataset.walk(lambda holder, element: places.append((holder, element)))
    holder, element = rng.choice(places)
    if rng.random() < 0.25:
        element = (holder := dataset)["PixelData"]
    if isinstance(element.value, bytes):
        element.value = damage_bytes(element.value, rng)[: len(element.value)].ljust(
            len(element.value)
        )
    elif element.VR == "SQ" or rng.random() < 0.25:
        del holder[element.tag]
    else:
        value = rng.choice(
            {"US": _WHOLE, "UL": _WHOLE, "IS": _WHOLE, "DS": _REAL, "FD": _REAL}.get(
                element.VR, _TEXT
            )
        )
        if element.VM > 1 and rng.random() < 0.7:
            element.value[rng.randrange(element.VM)] = value
        else:
            element.value = value
    dataset.save_as(buffer := io.BytesIO())
    return buffer.getvalue()


def damage_fields(message, rng: Random) -> None:
    fields = [field for field in message.DESCRIPTOR.fields if field.type != Field.TYPE_BYTES]
    field = rng.choice(fields)
    held = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        held[rng.choice([*sorted(held), *_TEXT[:3]])] = rng.choice(_TEXT)
    elif field.is_repeated and held and rng.random() < 0.25:
        held.extend([held.pop()] * rng.choice((0, 2)))
    elif field.type == Field.TYPE_MESSAGE:
        if field.is_repeated:
            held = rng.choice(held) if held else held.add()
        damage_fields(held, rng)
    else:
        choices = {
            Field.TYPE_STRING: _TEXT,
            Field.TYPE_DOUBLE: _REAL,
            Field.TYPE_BOOL: (False, True),
        }
        value = rng.choice(choices.get(field.type, _WHOLE))
        if not field.is_repeated:
            setattr(message, field.name, value)
        elif held and rng.random() < 0.7:
            held[rng.randrange(len(held))] = value
        else:
            held.append(value)
