"""The loop shapes that ship with Roost. Each is a pure function of a run's record, as a user's own is."""

from collections.abc import Mapping

from roost.kernel.loop import Loop
from roost.loops.react import ReAct

NAMED: Mapping[str, Loop] = {"react": ReAct()}
