import asyncio
import contextvars
import threading

import pytest

from roost.tools.calling import Escaped, call


async def test_a_def_runs_in_a_daemon_thread_with_the_callers_variables():
    variable = contextvars.ContextVar("variable")
    variable.set("mine")
    assert await call(lambda: (threading.current_thread().daemon, variable.get())) == (True, "mine")


async def test_stuck_threads_starve_nobody_and_outlive_a_cancelled_wait():
    release, finished = threading.Event(), threading.Semaphore(0)

    def stuck():
        release.wait(30)
        finished.release()

    waits = [asyncio.create_task(call(stuck)) for _ in range(50)]
    await asyncio.sleep(0)
    assert await asyncio.wait_for(call(lambda: "free"), 10) == "free"
    for wait in waits:
        wait.cancel()
    await asyncio.wait(waits)
    assert all(wait.cancelled() for wait in waits)
    release.set()
    assert all(finished.acquire(timeout=10) for _ in waits)


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, BaseException])
async def test_a_base_exception_becomes_an_ordinary_one(kind):
    def plain():
        raise kind("api_key=1")

    async def awaited():
        plain()

    for function in (plain, awaited):
        with pytest.raises(Escaped, match=f"^{kind.__name__}$"):
            await asyncio.create_task(call(function))


async def test_stop_iteration_in_a_thread_does_not_hang_the_caller():
    with pytest.raises(Escaped, match="StopIteration"):
        await asyncio.wait_for(call(next, iter(())), 10)
