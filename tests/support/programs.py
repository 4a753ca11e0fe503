"""Programs that tests put in front of Roost or of Postgres."""

import os
import shutil

from roost_cli.local import conda


def nginx():
    return _installed("nginx") or str(conda.fetch("nginx") / "sbin" / "nginx")


def pgbouncer():
    """It cannot be fetched, so mark a test that calls this with `pytest.mark.pgbouncer`."""
    program = _installed("pgbouncer")
    assert program, "PgBouncer is not installed. On Debian: apt install pgbouncer"
    return program


def prometheus():
    return _installed("prometheus") or str(conda.fetch("prometheus") / "bin" / "prometheus")


def promtool():
    """It cannot be fetched, so mark a test that calls this with `pytest.mark.promtool`."""
    program = _installed("promtool")
    assert program, "promtool is not installed. On Debian: apt install promtool, or prometheus before Debian 13"
    return program


def _installed(name):
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
