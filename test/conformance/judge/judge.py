"""Answers each line of JSON, `[original, delivered]` as paths, with what independent readers make of the two files."""

import json
import logging
import sys
import warnings
from pathlib import Path

from addresses import difference, find_addresses, first_change
from pages import lines_of, page_differences, texts_of
from readers import Exiftool, read

FAILED = object()


def addresses_in(parts):
    searchable = (part for part in parts if part.kind != "same")
    contents = (
        "\n".join(texts_of(value) + lines_of(value)) if kind == "pages" else value for kind, _, value in searchable
    )
    return list(dict.fromkeys(address for content in contents for address in find_addresses(content)))


def outcome(function):
    try:
        return function()
    except Exception:
        return FAILED


def differences(old, new, path):
    if old.kind != new.kind:
        yield f"is now {new.kind} {new.label}"
    elif old.kind == "same":
        # A reader that fails on the original says nothing about the copy.
        if (expected := outcome(old.value)) is not FAILED and outcome(new.value) != expected:
            yield "differs"
    elif old.value == new.value:
        return
    elif old.kind == "text":
        yield from filter(None, [difference(old.value, new.value)])
    elif old.kind == "pages":
        yield from page_differences(old.value, new.value, path)
    elif old.kind == "unknown":
        yield "changed, and no reader can vouch for it"
    elif old.kind == "masked" and not differs_by_masks(old.value, new.value):
        yield "differs by more than masks"


def differs_by_masks(old, new):
    return len(old) == len(new) and all(now in (was, *b"*\0") for was, now in zip(old, new))


def judge(original, delivered):
    before = list(read(Path(original).read_bytes(), ""))
    addresses = addresses_in(before)
    if delivered == original:
        return {"addresses": len(addresses), "leaks": addresses[:5], "damage": []}

    after = list(read(Path(delivered).read_bytes(), ""))
    damage = [f"{old.label} {what}" for old, new in zip(before, after) for what in differences(old, new, delivered)]
    if len(before) != len(after):
        damage.append(f"has {len(after)} parts for {len(before)}")
    texts = ((old.value, new.value) for old, new in zip(before, after) if old.kind == new.kind == "text")
    change = next((first_change(old, new) for old, new in texts if old != new), "")
    return {"addresses": len(addresses), "leaks": addresses_in(after)[:5], "damage": damage[:5], "change": change}


# Readers have much to say about real files.
warnings.simplefilter("ignore")
logging.disable()
try:
    for line in sys.stdin:
        print(json.dumps(judge(*json.loads(line))), flush=True)
finally:
    Exiftool.stop()
