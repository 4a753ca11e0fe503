"""A small pool whose every wait is bounded.

asyncpg's own pool answers a time-out by asking the server to cancel, and waits for that before it frees the
connection, over the very network that has gone silent. This one drops the connection. It also tells a busy
pool from a dead server, and costs no task or reset for each statement.
"""

import asyncio
from collections import deque
from collections.abc import Sequence

import asyncpg

from roost.errors import Refusal, RoostError, StoreUnavailable
from roost.store.postgres.connection import (
    DRIVER_ERRORS,
    TIMEOUT_SECONDS,
    Connection,
    connect,
    unavailable,
    was_refused,
)
from roost.store.postgres.url import DatabaseUrl

QUEUE_SECONDS = 20.0
"""The longest wait for a turn while the server keeps answering others."""
IDLE_SECONDS = 120.0
"""Firewalls forget idle connections without telling either end."""
GRACE_SECONDS = 0.1


class _Deadline:
    """Drops a connection when its statement's time is up."""

    __slots__ = ("passed", "timer")

    def __init__(self, loop: asyncio.AbstractEventLoop, seconds: float, connection: Connection) -> None:
        self.passed = False
        self.timer = loop.call_later(seconds, self._last_call, loop, connection)

    def _last_call(self, loop: asyncio.AbstractEventLoop, connection: Connection) -> None:
        # If it was this process that stalled, the reply is waiting in the socket: let the loop read it.
        self.timer = loop.call_later(GRACE_SECONDS, self._drop, connection)

    def _drop(self, connection: Connection) -> None:
        self.passed = True
        connection.terminate()


class Pool:
    def __init__(self, url: DatabaseUrl, size: int, *, pooler: bool) -> None:
        self._url = url
        self._pooler = pooler
        self._loop = asyncio.get_running_loop()
        self._free_turns = size
        self._queue: deque[asyncio.Future[None]] = deque()
        self._idle: list[tuple[Connection, float]] = []
        self._answers = 0
        self._closed = False

    async def run(
        self,
        sql: str,
        arguments: Sequence[object] = (),
        *,
        writes: bool = False,
        seconds: float = TIMEOUT_SECONDS,
        replan: bool = False,
    ) -> list[asyncpg.Record]:
        """Run one statement in a transaction of its own. A violated constraint is raised as the driver's error.

        Postgres may settle on one plan for a cached statement. `replan` is for those where none suits all arguments.
        """
        if self._free_turns:
            self._free_turns -= 1
        else:
            await self._wait_for_turn()
        answers = self._answers
        try:
            connection = self._reuse() or await self._connect()
            deadline = _Deadline(self._loop, seconds, connection)
            try:
                if replan and not self._pooler:  # Behind a pooler, no statement is cached.
                    rows = await (await connection.prepare(sql)).fetch(*arguments)
                else:
                    rows = await connection.fetch(sql, *arguments)
            except asyncpg.IntegrityConstraintViolationError:
                self._keep(connection)
                raise
            except BaseException as error:
                connection.terminate()
                if isinstance(error, DRIVER_ERRORS):
                    raise self._failure(TimeoutError() if deadline.passed else error, writes) from None
                raise
            finally:
                deadline.timer.cancel()
            self._keep(connection)
            return rows
        except StoreUnavailable as error:
            if self._answers == answers:
                self._turn_away(error.message)
            raise
        finally:
            self._pass_turn()

    async def _connect(self) -> Connection:
        if self._closed:
            raise StoreUnavailable("The store has been closed.")
        try:
            return await connect(self._url, pooler=self._pooler)
        except RoostError as error:
            # Once the store is open, even a refused password is an outage: callers keep their work and retry.
            raise StoreUnavailable(error.message) from None

    def close(self) -> None:
        """A statement that is under way keeps its connection until it ends."""
        self._closed = True
        self._drop_idle()

    def _reuse(self) -> Connection | None:
        while self._idle:
            connection, since = self._idle.pop()
            if not connection.is_closed() and self._loop.time() - since < IDLE_SECONDS:
                return connection
            connection.terminate()
        return None

    def _keep(self, connection: Connection) -> None:
        self._answers += 1
        if self._closed:
            connection.terminate()
        else:
            self._idle.append((connection, self._loop.time()))

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop()[0].terminate()

    def _failure(self, error: BaseException, writes: bool) -> RoostError:
        if isinstance(error, asyncpg.DataError):
            self._answers += 1
            return Refusal(400, "invalid_value", "A name holds NUL or broken Unicode, or a number is out of range.")
        if isinstance(error, asyncpg.LockNotAvailableError | asyncpg.TransactionRollbackError):
            self._answers += 1  # One row's trouble, not the server's.
        else:
            # The others lead to the same server, which may be gone, or no longer the primary.
            self._drop_idle()
        return unavailable(self._url, error, maybe_written=writes and not was_refused(error))

    async def _wait_for_turn(self) -> None:
        turn = self._loop.create_future()
        self._queue.append(turn)
        timer = self._loop.call_later(QUEUE_SECONDS, _refuse, turn, f"Postgres at {self._url.place} is overloaded.")
        try:
            await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and turn.exception() is None:
                self._pass_turn()
            raise
        finally:
            timer.cancel()

    def _pass_turn(self) -> None:
        while self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(None)
                return
        self._free_turns += 1

    def _turn_away(self, message: str) -> None:
        """Nobody has had an answer for as long as one caller took to fail, so the queue need not try in turn."""
        while self._queue:
            _refuse(self._queue.popleft(), message)


def _refuse(turn: asyncio.Future[None], message: str) -> None:
    if not turn.done():
        turn.set_exception(StoreUnavailable(message))
