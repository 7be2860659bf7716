"""The booking database: one SQLite file, named by ROOMS_DB. Run this file to create it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

SCHEMA = "CREATE TABLE IF NOT EXISTS bookings (guest TEXT, room TEXT, day TEXT, UNIQUE (room, day))"


class DatabaseUnavailable(Exception):
    pass


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    try:
        connection = sqlite3.connect(f"{Path(os.environ['ROOMS_DB']).as_uri()}?mode=rw", uri=True, timeout=10)
        connection.execute("BEGIN IMMEDIATE")
    except (KeyError, ValueError, sqlite3.OperationalError) as error:
        raise DatabaseUnavailable(f"{error}. ROOMS_DB must be the absolute path of the database.") from error
    with closing(connection), connection:
        yield connection


if __name__ == "__main__":
    with closing(sqlite3.connect(os.environ["ROOMS_DB"])) as created:
        created.execute(SCHEMA)
