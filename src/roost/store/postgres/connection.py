"""Opening one connection, and saying what went wrong in the operator's terms."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeAlias

import asyncpg

from roost.errors import RoostError, SetupError, StoreUnavailable
from roost.store.postgres.url import DatabaseUrl

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

TIMEOUT_SECONDS = 3.0
"""For connecting, and for a statement of ordinary size."""

DRIVER_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
POOLER_ADVICE = "If it is behind a pooler such as PgBouncer, set ROOST_DATABASE_POOLER=true."

# Only for direct connections: a pooler refuses start-up settings.
_SETTINGS = {
    # A statement that we have given up on must not go on holding a server connection behind a lock.
    "lock_timeout": "2500",
    # A plan that was cached while a table was tiny must still be right once it has grown.
    "enable_seqscan": "off",
    "jit": "off",
}


async def connect(url: DatabaseUrl, *, pooler: bool) -> Connection:
    """With `pooler`, the connection keeps no state on the server, so it works with a pooler or without."""
    try:
        return await asyncpg.connect(
            url.dsn,
            timeout=TIMEOUT_SECONDS,
            statement_cache_size=0 if pooler else 100,
            max_cached_statement_lifetime=0,
            server_settings=None if pooler else _SETTINGS,
        )
    except (*DRIVER_ERRORS, ValueError, OverflowError) as error:
        raise _connect_error(url, error) from None


@asynccontextmanager
async def single_use(url: DatabaseUrl, seconds: float) -> AsyncIterator[Connection]:
    """A connection for one job of setting up, which has `seconds` in all."""
    connection = await connect(url, pooler=True)
    try:
        async with asyncio.timeout(seconds):
            yield connection
    except DRIVER_ERRORS as error:
        if isinstance(error, asyncpg.SyntaxOrAccessError | asyncpg.InvalidSchemaNameError):
            raise _refused(url, error, "Use a database that this user owns.") from None
        raise unavailable(url, error, maybe_written=not was_refused(error)) from None
    finally:
        connection.terminate()


async def is_pooled(connection: Connection) -> bool:
    """A pooler greets its client with a process id of its own making."""
    return bool(await connection.fetchval("SELECT pg_backend_pid()") != connection.get_server_pid())


def was_refused(error: BaseException) -> bool:
    """Whether the server rolled the statement back. A fatal error or a broken link can follow a commit."""
    if not isinstance(error, asyncpg.PostgresError):
        return False
    fields = error.as_dict()
    return fields.get("severity_en") == "ERROR" and not fields.get("sqlstate", "08").startswith("08")


def unavailable(url: DatabaseUrl, error: BaseException, *, maybe_written: bool = False) -> StoreUnavailable:
    cause = "it did not answer in time" if isinstance(error, TimeoutError) else _summary(error)
    if cause.startswith("cannot switch to state"):
        cause = "it closed the connection"  # Those are asyncpg's words when an idle connection has had a fatal error.
    message = f"Postgres at {url.place} is unavailable: {cause}."
    if isinstance(error, asyncpg.DuplicatePreparedStatementError | asyncpg.InvalidSQLStatementNameError):
        message += f" {POOLER_ADVICE}"
    return StoreUnavailable(message, maybe_written=maybe_written)


def _connect_error(url: DatabaseUrl, error: Exception) -> RoostError:
    # PgBouncer gives all of its refusals one code, and asyncpg gives a refusal of TLS none.
    text = str(error)
    if "unsupported startup parameter" in text:
        return _refused(url, error, f"{POOLER_ADVICE} Leave server settings out of ROOST_DATABASE_URL.")
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError) or "authentication failed" in text:
        return _refused(url, error, "Check the user, the password and sslmode in ROOST_DATABASE_URL.")
    if isinstance(error, asyncpg.InvalidCatalogNameError) or "no such database" in text:
        return _refused(url, error, "Create the database, or correct its name in ROOST_DATABASE_URL.")
    if isinstance(error, ssl.SSLCertVerificationError) or "rejected SSL upgrade" in text:
        return _refused(url, error, "Check the server's TLS, and sslmode and sslrootcert in ROOST_DATABASE_URL.")
    if isinstance(error, ValueError | OverflowError | asyncpg.SyntaxOrAccessError | asyncpg.DataError):
        return _refused(url, error, "Check ROOST_DATABASE_URL.")
    return unavailable(url, error)


def _refused(url: DatabaseUrl, error: BaseException, fix: str) -> SetupError:
    return SetupError("database_refused", f"Postgres at {url.place} cannot be used: {_summary(error)}. {fix}")


def _summary(error: BaseException) -> str:
    """The first line only: the details that follow can quote a row."""
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
