"""A small real model, served by llama.cpp on loopback. What it downloads is kept in the user's cache."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

from roost_cli.local import conda
from roost_cli.local.child import Child
from roost_cli.local.ports import free_port
from tests.support.client import Client
from tests.support.waiting import eventually

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def llama_command():
    server = conda.fetch("llama.cpp", build="cpu*") / "bin" / "llama-server"
    weights = conda.cache_folder() / "SmolLM2-135M-Instruct.gguf"
    if not weights.exists():
        draft, uv = weights.with_suffix(".part"), Path(sysconfig.get_path("scripts"), "uv")
        subprocess.run([uv, "run", "--quiet", "--no-project", HERE / "to_gguf.py", draft], check=True)
        draft.rename(weights)
    return [server, "-m", weights, "-c", "2048", "-t", "1", "--jinja", "--chat-template-file", HERE / "tools.jinja"]


@pytest.fixture
async def real_model_env(llama_command):
    """The variables that point a worker at the model."""
    port = free_port()
    server = Child([*llama_command, "--host", "127.0.0.1", "--port", str(port)])

    async def healthy():
        assert server.poll() is None, "llama-server exited"
        try:
            return (await client.get("/health")).status == 200
        except OSError:
            return False

    try:
        async with Client(f"http://127.0.0.1:{port}") as client:
            await eventually(healthy, seconds=120, every=0.1)
        yield {"OPENAI_BASE_URL": f"{client.url}/v1", "ANTHROPIC_BASE_URL": client.url}
    finally:
        server.wait_or_kill(0)
