"""What stands between a client and a router: a proxy, an idle connection, a client that does not read."""

import asyncio
import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest
import pytest_asyncio

from roost_cli.local.child import Child
from roost_cli.local.ports import can_listen, free_port
from tests.support.client import Client, text_of
from tests.support.programs import nginx
from tests.support.waiting import eventually
from tests.system.outside import FLOOD, SPEECH
from tests.system.site import FULL_LENGTH, Site, names

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("connections")]

# nginx gives up after 60 s of silence. The short form leaves a heartbeat, due every 10 s, the same 6 s to be late.
SILENCE_SECONDS, NGINX_PATIENCE = (70, "") if FULL_LENGTH else (17, "proxy_read_timeout 16s;")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(new_database, tmp_path_factory):
    async with Site.open(await new_database(), tmp_path_factory.mktemp("connections")) as site:
        await site.fill(routers=1, workers=1)
        yield site


@pytest_asyncio.fixture(loop_scope="module")
async def proxied(site, tmp_path):
    """A client of an nginx that is told only where the router is, and where to keep its files."""
    port = free_port()
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    # Started by root, it looks up a group "nobody" that Debian lacks. For anyone else it ignores `user`.
    (tmp_path / "nginx.conf").write_text(
        "user root; daemon off; master_process off; pid pid; error_log stderr;"
        f"events {{}} http {{ access_log off; {folders}"
        f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {site.routers[0].url}; {NGINX_PATIENCE} }} }} }}"
    )
    child = Child([nginx(), "-p", str(tmp_path), "-c", "nginx.conf", "-e", "stderr"])
    try:
        await eventually(lambda: not can_listen(port))
        async with Client(f"http://127.0.0.1:{port}") as client:
            yield client
    finally:
        child.wait_or_kill(0)


async def test_nginx_passes_text_on_as_it_comes(site, proxied):
    (session,), frames = names(1), []
    site.outside.hold(session)
    async for frame in proxied.stream(session, f"speak {session}"):
        frames.append(frame)
        if frame.event == "delta" and text_of(frames) == "Before ":
            site.outside.let_go(session)
    assert text_of(frames) == SPEECH


async def test_heartbeats_keep_a_stream_open_through_nginx_while_a_tool_is_silent(site, proxied):
    (session,), frames = names(1), []
    site.outside.hold(session)
    async for frame in proxied.stream(session, f"pay {session}"):
        frames.append(frame)
        if frame.event == "tool.started":
            asyncio.get_running_loop().call_later(SILENCE_SECONDS, site.outside.let_go, session)
    assert frames[-1].data["output"] == f"receipt 1 for {session}"


async def test_a_connection_can_be_used_again_after_about_five_seconds(site):
    async def reuse(session, idle_seconds):
        def say():
            connection.request("POST", f"/v1/sessions/{session}/messages", json.dumps({"content": "say hello"}))
            return json.load(connection.getresponse())["output"], connection.sock.getsockname()

        # Unlike a pool, it does not replace a connection that the server has closed.
        with closing(HTTPConnection("127.0.0.1", site.routers[0].port)) as connection:
            _, address = await asyncio.to_thread(say)
            await asyncio.sleep(idle_seconds)
            assert await asyncio.to_thread(say) == ("Turn 2: hello", address)

    await asyncio.gather(*map(reuse, names(6), (4.9, 4.95, 5, 5.05, 5.1, 6)))


async def test_a_client_that_stops_reading_holds_up_nothing_and_misses_nothing(site):
    session, other = names(2)
    with closing(HTTPConnection("127.0.0.1", site.routers[0].port)) as connection:
        connection.sock = socket.socket()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sock.connect((connection.host, connection.port))
        body = json.dumps({"content": f"flood {session}", "stream": True})
        connection.request("POST", f"/v1/sessions/{session}/messages", body)
        unread = await asyncio.to_thread(connection.getresponse)

        async def run_has_ended():
            return (await site.client.get(f"/v1/sessions/{session}")).ok()["run"] is None

        await eventually(run_has_ended, seconds=60, every=0.1)
        assert (await site.begin(other, "pay"))["status"] == "completed"
        blocks = (await asyncio.to_thread(unread.read)).split(b"\n\n")
    deltas = [json.loads(block.partition(b"data: ")[2])["text"] for block in blocks if b"event: delta\n" in block]
    assert b"event: run\n" in blocks[-2]
    assert "".join(deltas) == "".join(["Before ", *FLOOD])
