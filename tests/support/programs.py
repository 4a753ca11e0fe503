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


def _installed(name):
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
