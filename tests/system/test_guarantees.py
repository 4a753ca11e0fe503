"""The page of guarantees rests on tests that exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_test_that_the_guarantees_name_exists():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (TESTS.parent / "docs/guarantees.md").read_text())
    assert named
    assert [name for path, name in named if f"def {name}(" not in (TESTS / path).read_text()] == []
