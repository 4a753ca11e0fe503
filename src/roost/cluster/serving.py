"""The life of a server's process: its event loop, signals, store, socket and HTTP server."""

import asyncio
import errno
import gc
import logging
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import uvicorn
import uvloop
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from roost.cluster.listener import Listener
from roost.cluster.settings import Settings
from roost.errors import SetupError, StoreUnavailable
from roost.store.interface import Workers
from roost.store.postgres import PostgresStore, open_store

KEEP_ALIVE_SECONDS = 75
"""Longer than the 60 s of common load balancers: the side that sends requests must be the one that hangs up."""

_BACKLOG = 8192
_YOUNG_OBJECTS = 10_000
"""At Python's 700, the collector goes again and again over the objects of requests that are about to end."""
_LINGER_SECONDS = 1.0
_RETRY_SECONDS = 0.5

T = TypeVar("T")
log = logging.getLogger(__name__)

_signalled = threading.Event()


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run a process's main coroutine. Once it ends, no task or thread can keep the process alive for long."""
    _raise_open_files_limit()
    gc.set_threshold(_YOUNG_OBJECTS)
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    status = 1
    try:
        result = loop.run_until_complete(main)
        status = 0
        return result
    except SystemExit as leaving:
        status = 1 if leaving.code else 0
        raise
    finally:
        loop.run_until_complete(_cancel_other_tasks())
        asyncio.set_event_loop(None)
        loop.close()
        _exit_despite_threads(status)


def settle_in() -> None:
    """What start-up has made is here to stay, so no collection need pause to go through it again."""
    gc.collect()
    gc.freeze()


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM or SIGINT sets. A second SIGINT exits at once, even if the event loop is blocked."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    interrupted = False

    def handle(number: int, _: object) -> None:
        nonlocal interrupted
        if number == signal.SIGINT:
            if interrupted:
                os._exit(128 + signal.SIGINT)
            interrupted = True
        _signalled.set()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return stop


async def wait_for_database(attempt: Callable[[], Awaitable[T]], wait_seconds: float) -> T:
    """Try until the database answers, for a bounded time. A stop signal meanwhile ends the process cleanly."""
    deadline, told = time.monotonic() + wait_seconds, False
    while True:
        try:
            return await attempt()
        except StoreUnavailable as error:
            if time.monotonic() >= deadline:
                advice = "Check that Postgres is running, and that ROOST_DATABASE_URL points to it."
                raise SetupError("database_unreachable", f"{error.message.rstrip('.')}. {advice}") from error
            if not told:
                log.warning("Waiting up to %g s for the database: %s", wait_seconds, error)
                told = True
        await asyncio.sleep(_RETRY_SECONDS)
        if _signalled.is_set():
            raise SystemExit(0)


@asynccontextmanager
async def connected_store(settings: Settings) -> AsyncIterator[PostgresStore]:
    """Open the store, waiting for a database that is still starting."""
    async with AsyncExitStack() as stack:

        async def connect() -> PostgresStore:
            size, pooler = settings.database_pool_size, settings.database_pooler
            return await stack.enter_async_context(open_store(settings.database_url, pool_size=size, pooler=pooler))

        yield await wait_for_database(connect, settings.database_wait_seconds)


@asynccontextmanager
async def connected_workers(settings: Settings) -> AsyncIterator[Workers]:
    """Open the leases alone, for `Lease.run_in_thread`, which does its own waiting."""
    async with open_store(settings.database_url, pool_size=1, pooler=settings.database_pooler) as store:
        yield store.workers


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    """A listening socket. Port 0 picks a free one, and `::` takes IPv4 too. Errors name the port's `flag`."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=address[0] == "::")
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EADDRINUSE:
            message = f"Port {port} on {host} is in use. Stop what is listening there, or choose another with {flag}."
            raise SetupError("port_in_use", message) from None
        if number == errno.EACCES:
            message = f"This user may not listen on port {port}. Choose one above 1023 with {flag}."
        else:
            message = (
                f"Cannot listen on {host!r}. Give --host an address of this machine, or 0.0.0.0 for all ({error})."
            )
        raise SetupError("cannot_listen", message) from None


class Server:
    """An HTTP server that stops when it is told to, and not at a signal. `serve` makes one."""

    def __init__(self, app: ASGIApp, sock: socket.socket) -> None:
        self.port: int = sock.getsockname()[1]
        self._app = app
        self._closing = self._cut = False
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        config.load()
        self._uvicorn = uvicorn.Server(config)
        state = self._uvicorn.server_state
        self._listener = Listener(sock, lambda: HttpToolsProtocol(config, state, app_state={}))

    def close_connections_after_responses(self) -> None:
        """From now on each response says `Connection: close`, so that clients move on without a failed request."""
        self._closing = True

    async def stop(self, timeout_seconds: float) -> None:
        """Stop listening, close idle connections, wait for the requests in flight, and then cut what is left."""
        state = self._uvicorn.server_state
        self._listener.close()
        deadline = time.monotonic() + timeout_seconds
        while True:
            # Each time round, because a connection that was accepted last may only now have appeared.
            for connection in list(state.connections):
                connection.shutdown()
            if not (state.connections or state.tasks or self._listener.opening) or time.monotonic() >= deadline:
                break
            await asyncio.sleep(0.02)
        self._cut = True
        await _cancel(set(self._listener.opening))
        for connection in list(state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # The requests learn that their clients have gone, and so send nothing more.
        await _cancel(set(state.tasks))

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_close(message: Message) -> None:
            if self._closing and message["type"] == "http.response.start":
                headers = [header for header in message.get("headers", ()) if header[0].lower() != b"connection"]
                message = {**message, "headers": [*headers, (b"connection", b"close")]}
            await send(message)

        try:
            await self._app(scope, receive, send_and_close)
        except asyncio.CancelledError:
            if not self._cut:  # uvicorn would log a request that `stop` cut as a fault of the app.
                raise


@asynccontextmanager
async def serve(app: ASGIApp, sock: socket.socket) -> AsyncIterator[Server]:
    """Serve an ASGI app, without its lifespan. Leaving the block cuts whatever `stop` has not waited for."""
    server = Server(app, sock)
    date_header = asyncio.create_task(server._uvicorn.main_loop())
    try:
        yield server
    finally:
        date_header.cancel()
        await server.stop(0)


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_LINGER_SECONDS)


async def _cancel_other_tasks() -> None:
    await _cancel({task for task in asyncio.all_tasks() if task is not asyncio.current_task()})


def _exit_despite_threads(status: int) -> None:
    """Python waits at exit for every thread that is not a daemon, and an app's thread may never end."""
    deadline = time.monotonic() + 0.1
    others = [thread for thread in threading.enumerate() if not thread.daemon and thread != threading.current_thread()]
    for thread in others:
        thread.join(max(0.0, deadline - time.monotonic()))
    if any(thread.is_alive() for thread in others):
        timer = threading.Timer(_LINGER_SECONDS, os._exit, [status])
        timer.daemon = True
        timer.start()


def _raise_open_files_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and then refuses more than its own.
    for wanted in (2**20, 10_240) if hard == resource.RLIM_INFINITY else (hard,):
        with suppress(OSError, ValueError):
            if soft != resource.RLIM_INFINITY and wanted > soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
