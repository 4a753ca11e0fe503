"""Looking at the processes that a test started."""

from contextlib import suppress

import psutil


def descendants(pid):
    """The command line of each process under `pid`, by its id."""
    found = {}
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            found[process.pid] = " ".join(process.cmdline())
    return found


def all_gone(pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return False
    return True
