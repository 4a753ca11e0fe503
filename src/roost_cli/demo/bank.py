"""A made-up bank. It lives in one SQLite file, so every worker sees the same one, also after a restart."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from roost import ToolError

_SANCTIONED = {"Northwind Maritime FZE": "AE", "Contoso Arms Trading": "PA"}
_OPENING = """
CREATE TABLE IF NOT EXISTS payments (
    id TEXT PRIMARY KEY, amount TEXT, currency TEXT, payee TEXT, payee_country TEXT,
    status TEXT, held_because TEXT, approved_by TEXT, release_key TEXT
);
INSERT OR IGNORE INTO payments (id, amount, currency, payee, payee_country, status, held_because) VALUES
    ('P-1041', '920.00', 'EUR', 'Fabrikam Office Supplies', 'DE', 'settled', NULL),
    ('P-1042', '48500.00', 'EUR', 'Northwind Marine Ltd', 'IE', 'held',
     'the payee''s name is close to one on the sanctions list'),
    ('P-1043', '125000.00', 'USD', 'Contoso Arms Trading', 'PA', 'held',
     'the payee''s name is on the sanctions list');
"""


class Bank:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            database.executescript(_OPENING)

    def payment(self, payment_id: str) -> dict[str, Any]:
        with self._transaction() as database:
            row = database.execute("SELECT * FROM payments WHERE id = ?", [payment_id]).fetchone()
        if row is None:
            raise ToolError(f"There is no payment {payment_id}.")
        return {name: value for name, value in dict(row).items() if value is not None and name != "release_key"}

    def screen(self, payee: str) -> dict[str, Any]:
        name = payee.casefold().split()
        for listed, country in _SANCTIONED.items():
            if name[:1] == listed.casefold().split()[:1]:
                result = "match" if name == listed.casefold().split() else "clear"
                return {"payee": payee, "result": result, "closest_entry": f"{listed} ({country})"}
        return {"payee": payee, "result": "clear"}

    def releasable(self, payment_id: str) -> dict[str, Any]:
        """The payment and its screening, if it may be released."""
        payment = self.payment(payment_id)
        if payment["status"] != "held":
            raise ToolError(f"{payment_id} is not held: it is {payment['status']}.")
        screening = self.screen(payment["payee"])
        if screening["result"] == "match":
            raise ToolError(f"{payment['payee']} is on the sanctions list, so nobody may release {payment_id}.")
        return {"payment": payment, "screening": screening}

    def release(self, payment_id: str, *, approved_by: str | None, idempotency_key: str) -> dict[str, Any]:
        """A repeat with the same key gets the same answer, and releases nothing more."""
        with self._transaction() as database:
            database.execute(
                "UPDATE payments SET status = 'released', held_because = NULL, approved_by = ?, release_key = ? "
                "WHERE id = ? AND status = 'held'",
                [approved_by, idempotency_key, payment_id],
            )
            ours = database.execute(
                "SELECT 1 FROM payments WHERE id = ? AND release_key = ?", [payment_id, idempotency_key]
            ).fetchone()
        payment = self.payment(payment_id)
        if not ours:
            raise ToolError(f"{payment_id} is not held: it is {payment['status']}.")
        return payment

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as database, database:
            database.row_factory = sqlite3.Row
            yield database
