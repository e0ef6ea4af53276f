"""Replies on disk, in SQLite, so that a killed run loses none and pays for none twice."""

import contextlib
import dataclasses
import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from slic_jax.confidence.backends.interface import Reply, Request
from slic_jax.errors import InputError, require

FORMAT = 1
CACHE_FILE = "replies.sqlite"

_APPLICATION_ID = int.from_bytes(b"slic")
_TABLE = "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, request TEXT, reply TEXT)"


class ReplyCache:
    """The replies of any number of models. With no path, they are kept only in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._database = sqlite3.connect(
                path or ":memory:", timeout=60, check_same_thread=False
            )
        with self._transaction() as database:
            tables, owner, version = database.execute(
                "SELECT (SELECT count(*) FROM sqlite_master), *"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            require(owner == _APPLICATION_ID or not tables, f"{path} is not a cache of replies.")
            require(version <= FORMAT, f"{path} has format {version}, from a later slic_jax.")
            # Writing now finds a file that cannot be written, before any reply is paid for.
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.execute(_TABLE)

    def read(
        self, identity: Mapping[str, Any], requests: Iterable[Request]
    ) -> dict[Request, Reply]:
        """The replies that it has to any of the requests."""
        found = {}
        with self._transaction() as database:
            for request in requests:
                key = _key(identity, request)
                for (reply,) in database.execute("SELECT reply FROM replies WHERE key = ?", [key]):
                    found[request] = Reply(**json.loads(reply))
        return found

    def write(self, identity: Mapping[str, Any], replies: Mapping[Request, Reply]) -> None:
        """When it returns, they are on the disk."""
        rows = [
            (_key(identity, request), json.dumps(_stated(request)), json.dumps(reply._asdict()))
            for request, reply in replies.items()
        ]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", rows)

    def __del__(self) -> None:
        if hasattr(self, "_database"):
            self._database.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._database:
            yield self._database

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"Cannot use {self._path} as a cache of replies: {error}.") from None


def _stated(request: Request) -> dict[str, Any]:
    """Without its defaults, so that a field that is added later leaves old keys as they are."""
    values = ((field, getattr(request, field.name)) for field in dataclasses.fields(request))
    return {field.name: value for field, value in values if value != field.default}


def _key(identity: Mapping[str, Any], request: Request) -> str:
    text = json.dumps([identity, _stated(request)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
