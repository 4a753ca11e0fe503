"""The wall clock, in the unit that events and rows keep."""

import time


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000
