import asyncio
import json
import logging

import pytest

from roost.cluster import logs
from roost.cluster.settings import Settings

AWKWARD = "a\nb\r\x1b[2J\x00\x7f\x85\u2028\u202e\ud83d é"
log = logging.getLogger("roost.example")


@pytest.fixture
def capture(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level

    def capture(**settings):
        logs.configure(Settings(database_url="postgresql://", **settings))
        return lambda: capsys.readouterr().err.splitlines()

    yield capture
    logging.root.setLevel(level)
    logging.captureWarnings(False)


def test_a_line_is_json_unless_it_goes_to_a_terminal(capture):
    lines = capture(log_level="warning")
    log.info("Left out.")
    log.warning("Took %d.", 3, extra={"tenant": "bank", "run": None})
    [line] = map(json.loads, lines())
    assert line.pop("at").endswith("Z")
    assert line == {"level": "warning", "logger": "roost.example", "message": "Took 3.", "tenant": "bank"}


async def test_bound_fields_stay_with_their_task_and_their_block(capture):
    async def work(session):
        logs.bind(tenant="bank", session=session)
        await asyncio.sleep(0)
        with logs.bind(run="r1"):
            log.info("in")
        log.info("out", extra={"tenant": "other"})

    lines = capture()
    await asyncio.gather(work("s1"), work("s2"))
    log.info("after")
    assert [tuple(map(json.loads(line).get, ("tenant", "session", "run"))) for line in lines()] == [
        ("bank", "s1", "r1"),
        ("other", "s1", None),
        ("bank", "s2", "r1"),
        ("other", "s2", None),
        (None, None, None),
    ]


def test_any_text_is_one_printable_json_line_that_reads_back(capture):
    lines = capture(log_format="json")
    log.error("%s", AWKWARD, extra={"session": AWKWARD}, exc_info=ValueError(AWKWARD))
    [line] = lines()
    assert line.isprintable()
    assert json.loads(line)["message"] == json.loads(line)["session"] == AWKWARD
    assert AWKWARD in json.loads(line)["exception"]


def test_any_text_is_printable_for_people_and_starts_no_record(capture):
    lines = capture(log_format="text")
    log.error("%s", AWKWARD, extra={"session": 'x" run="y\n'}, exc_info=ValueError(AWKWARD))
    first, *traceback = lines()
    assert first.endswith(r'a\nb\r\x1b[2J\x00\x7f\x85\u2028\u202e\ud83d é session="x\" run=\"y\n"')
    assert [line.startswith("    ") and line.isprintable() for line in traceback] == [True, True]
