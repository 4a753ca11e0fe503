"""WCAG AA contrast for each pair of colours that the styles put together."""

import re
from importlib.resources import files

import pytest

TOKENS = files("roost_router.console").joinpath("static/styles/tokens.css").read_text()
GROUNDS = ["paper", "surface", "sunken", "chosen"]
TEXT = [
    *((ink, ground) for ink in ("ink", "muted", "accent") for ground in GROUNDS),
    *((tone, ground) for tone in ("good", "busy", "warn", "bad", "moved") for ground in (f"{tone}-wash", "paper")),
    *((ink, ground) for ink in ("rail-ink", "rail-muted", "amber") for ground in ("rail", "rail-chosen")),
    ("on-accent", "accent"),
    ("surface", "bad"),
    ("muted", "moved-wash"),
]
SHAPES = [("edge", "surface"), ("edge", "paper"), *((f"series-{number}", "surface") for number in range(8))]


def luminance(token, dark):
    digits = re.findall(r"#(\w+)", re.search(rf"--{token}: (.*);", TOKENS)[1])[-1 if dark else 0]
    channels = [byte / 255 for byte in bytes.fromhex(digits)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def contrast(pair, dark):
    darker, lighter = sorted(luminance(token, dark) for token in pair)
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])
def test_text_and_shapes_stand_out_from_their_grounds(dark):
    assert [pair for pair in TEXT if contrast(pair, dark) < 4.5] == []
    assert [pair for pair in SHAPES if contrast(pair, dark) < 3] == []
