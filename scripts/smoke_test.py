"""Checks an installed `roost` command from an empty folder: the demo answers, and remembers after a restart."""

import json
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from roost_cli.local.ports import free_port

QUESTION = "Why is payment P-1042 held?"


def main(roost: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with demo(roost, folder) as url:
            answer = fetch(url, {"content": QUESTION})["output"]
        with demo(roost, folder) as url:
            remembered = [message["content"] for message in fetch(url)["messages"]]
    if "sanctions" not in answer or remembered != [QUESTION, answer]:
        sys.exit(f"The demo answered {answer!r}, and after a restart it had {remembered!r}.")
    print(f"{roost} served the demo, and kept the conversation over a restart.")


@contextmanager
def demo(roost: Path, folder: str) -> Iterator[str]:
    port = free_port()
    with subprocess.Popen([roost, "dev", "--port", str(port)], cwd=folder, stdout=subprocess.PIPE, text=True) as dev:
        time_limit = threading.Timer(300, dev.kill)
        time_limit.start()
        try:
            if not any("curl" in line for line in dev.stdout or ()):
                sys.exit("`roost dev` did not start.")
            yield f"http://127.0.0.1:{port}/v1/sessions/demo/messages"
        finally:
            dev.terminate()
            dev.wait()
            time_limit.cancel()
    if dev.returncode != 0:
        sys.exit(f"`roost dev` exited with {dev.returncode}.")


def fetch(url: str, body: object = None) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, json.dumps(body).encode() if body else None) as response:
        return json.load(response)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
