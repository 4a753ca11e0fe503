"""The same graph with its messages in a delta channel, which is in beta."""

from functools import partial
from typing import Annotated

from langchain.agents import AgentState
from langgraph.channels.delta import DeltaChannel
from langgraph.graph.message import _messages_delta_reducer

from loadtests.bench.peers import graph


class DeltaState(AgentState):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


opened = partial(graph.opened, state_schema=DeltaState)
