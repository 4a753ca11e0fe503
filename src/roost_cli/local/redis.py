"""A private Redis. It saves nothing, since Roost keeps nothing there that matters."""

import shutil
import socket
from typing import Any

from roost_cli.local import conda
from roost_cli.local.child import Child
from roost_cli.local.ports import HOST
from roost_cli.local.server import Server


class Redis(Server):
    name = "Redis"

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@{HOST}:{self.port}/0"

    def _launch(self, lock_fd: int, **output: Any) -> Child:
        program = shutil.which("redis-server") or str(conda.fetch("redis-server") / "bin" / "redis-server")
        # In a file, because anyone can read a command line.
        settings = self.data_dir / "redis.conf"
        settings.touch(mode=0o600)
        settings.write_text(f'bind {HOST}\nport {self.port}\nrequirepass {self._password}\nsave ""\n')
        return Child([program, settings.name], cwd=self.data_dir, env={"LC_ALL": "C"}, pass_fds=[lock_fd], **output)

    def _is_ready(self) -> bool:
        try:
            with socket.create_connection((HOST, self.port), timeout=1) as connection:
                connection.sendall(f"AUTH {self._password}\r\n".encode())
                return connection.recv(64).startswith(b"+OK")
        except OSError:
            return False
