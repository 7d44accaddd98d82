"""Keeps every answer that was paid for, in the cache. It holds hashes and votes, and no text."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from labelquorum.errors import InputError
from labelquorum.storage.cache import cache_folder


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=asdict).encode()).hexdigest()


class Ledger:
    """Entries by the hash of a text, in a file that only grows. All that `identity` holds settles
    which file.

    An entry is one line and one write, so threads and runs can share the file, and a kill or
    damage costs no other entry. A cache that cannot be written fails before anything is paid.
    """

    def __init__(self, identity: Any) -> None:
        self.path = cache_folder() / "answers" / f"{digest(identity)[:32]}.jsonl"
        self.entries: dict[str, Any] = {}
        try:
            cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
            self.path.parent.mkdir(exist_ok=True)
            self.path.open("ab").close()
        except OSError as error:
            raise InputError(
                f"answers cannot be kept in {self.path.parent} ({error.strerror}), and would be "
                "paid for again: set LABELQUORUM_CACHE to a folder that you can write"
            ) from error
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                key, entry, check = json.loads(line)
                if check == digest([key, entry])[:8]:
                    self.entries[key] = entry

    def get(self, text: str) -> Any:
        return self.entries.get(digest(text))

    def put(self, text: str, entry: Any) -> None:
        key = digest(text)
        self.entries[key] = entry
        with self.path.open("ab", buffering=0) as file:
            file.write(b"\n" + json.dumps([key, entry, digest([key, entry])[:8]]).encode())
