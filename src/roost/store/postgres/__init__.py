"""The store on Postgres."""

from roost.store.postgres.schema import migrate
from roost.store.postgres.store import PostgresStore, open_store

__all__ = ["PostgresStore", "migrate", "open_store"]
