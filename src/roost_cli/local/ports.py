"""Loopback ports for servers that we start."""

import secrets
import socket

HOST = "127.0.0.1"

# Below the range that outgoing connections draw from, so a port stays free while its server restarts.
_PORTS = range(10_000, 32_768)
_given: set[int] = set()


def free_port() -> int:
    """A port that nothing listens on, and that this process has not been given before."""
    while True:
        port = secrets.choice(_PORTS)
        if port not in _given and can_listen(port):
            _given.add(port)
            return port


def can_listen(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True
