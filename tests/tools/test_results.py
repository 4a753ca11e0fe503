import enum
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import msgspec
import pytest
from pydantic import BaseModel, SecretStr

from roost.tools.results import MAX_BYTES, to_json


@dataclass
class Payment:
    amount: Decimal


class Account(BaseModel):
    token: SecretStr
    key: bytes


class Colour(enum.Enum):
    RED = "red"


class Connection:
    def __repr__(self):
        return "https://bank?api_key=1"


class Broken:
    def __getattribute__(self, name):
        raise SystemExit

    def __repr__(self):
        raise RuntimeError


def read_back(value):
    data = bytes(to_json(value))
    assert b"\n" not in data
    return msgspec.json.decode(data)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": [1, 2.5, None, True, "é\n"]}, {"a": [1, 2.5, None, True, "é\n"]}),
        ((float("nan"), float("-inf")), ["NaN", "-Infinity"]),
        ([2**64, -(10**4000)], [2**64, -(10**4000)]),
        ([10**5000], ["1" + "0" * 5000]),
        (Payment(Decimal("12345678901234567890.10")), {"amount": "12345678901234567890.10"}),
        (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00Z"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ([b"\xff", Colour.RED, PurePosixPath("/a")], ["/w==", "red", "/a"]),
        ([{10, 9}, {"a", 1}], [[9, 10], ["a", 1]]),
        (Account(token="hunter2", key=b"\xff"), {"token": "**********", "key": "/w=="}),
        ({1: "a", "1": "b", (1, 2): "c", None: "d"}, {"1": "a", "1 (2)": "b", "[1,2]": "c", "null": "d"}),
        ({"a\0b\ud83d": "\ud83d"}, {"a\0b\ufffd": "\ufffd"}),
        ([Connection(), Broken(), 1], ["<Connection: no JSON form>", "<Broken: no JSON form>", 1]),
        ([ValueError("api_key=1")], ["<ValueError: no JSON form>"]),
        ((n for n in range(3)), "<generator: no JSON form>"),
        ([msgspec.Raw(b"{\n}"), msgspec.Raw(b"{")], [{}, "<Raw: no JSON form>"]),
    ],
)
def test_any_value_has_a_json_form(value, expected):
    assert read_back(value) == expected


def test_a_cycle_is_marked_and_a_shared_part_is_not():
    shared = [1]
    value = {"a": shared, "b": shared}
    value["self"] = value
    assert read_back(value) == {"a": [1], "b": [1], "self": "<cycle>"}


def test_very_deep_nesting_is_cut():
    value = []
    for _ in range(10_000):
        value = [value]
    assert "<nested too deeply>" in str(read_back(value))


def test_a_result_is_whole_up_to_the_limit_and_a_marked_excerpt_beyond():
    assert len(read_back("a" * (MAX_BYTES - 2))) == MAX_BYTES - 2
    cut = read_back("start" + "a" * MAX_BYTES + "end")
    assert (cut[:5], cut[-3:], "excerpt" in cut, len(cut) < MAX_BYTES) == ("start", "end", True, True)


def test_a_value_that_doubles_at_each_level_is_not_written_out():
    value = ["a" * 1000]
    for _ in range(60):
        value = [value, value]
    assert "excerpt" in read_back(value)
