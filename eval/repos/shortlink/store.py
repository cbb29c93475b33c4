"""Links in SQLite. Times are seconds since the epoch."""

import secrets
import sqlite3
import time

DAY = 24 * 60 * 60


class Store:
    def __init__(self, path, clock=time.time):
        self.clock = clock
        self.db = sqlite3.connect(path)
        self.db.execute(
            "CREATE TABLE IF NOT EXISTS links"
            " (code TEXT PRIMARY KEY, url TEXT, owner TEXT, expires REAL)"
        )

    def add(self, url, owner, days):
        code = secrets.token_urlsafe(6)
        expires = self.clock() + days * DAY
        with self.db:
            self.db.execute("INSERT INTO links VALUES (?, ?, ?, ?)", (code, url, owner, expires))
        return code

    def resolve(self, code):
        row = self.db.execute(
            "SELECT url FROM links WHERE code = ? AND expires > ?", (code, self.clock())
        ).fetchone()
        return row[0] if row else None

    def delete(self, code, owner):
        with self.db:
            cursor = self.db.execute("DELETE FROM links WHERE code = ? AND owner = ?", (code, owner))
        return cursor.rowcount == 1
