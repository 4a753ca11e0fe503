"""An agent that uses the tools of an MCP server. With `--serve`, this file is that server too.

Run it with `python examples/mcp_tools.py`, on a scripted model. It needs the `mcp` extra.
"""

import asyncio
import sys

from roost import Agent, App, MCPServer, Runtime
from roost.testing import ScriptedModel, call

ledger = MCPServer(
    command=[sys.executable, __file__, "--serve"],
    effects={"get_balance": "read"},
    approval={"withdraw": True},
)
app = App(Agent(name="teller", model="openai:gpt-5-mini", instructions="Help with accounts.", tools=[ledger]))


def serve() -> None:
    from mcp.server import mcpserver

    server = mcpserver.MCPServer("ledger", log_level="WARNING")
    balances = {"alice": 100}

    @server.tool()
    def get_balance(account: str) -> int:
        """An account's balance."""
        return balances[account]

    @server.tool()
    def withdraw(account: str, amount: int) -> str:
        """Take an amount out of an account."""
        balances[account] -= amount
        return "done"

    server.run()


async def main() -> None:
    model = ScriptedModel(
        call("withdraw", account="alice", amount=30),
        call("get_balance", account="alice"),
        lambda request: f"You have {request['messages'][-1]['content']} left.",
    )
    async with Runtime(app, model=model) as runtime:
        run = await runtime.run("Withdraw 30, please.", user="alice")
        print(f"The run is {run.status}; bob approves")
        run = await runtime.decide(run.decisions[0], "approve", user="bob")
        print(run.output)


if __name__ == "__main__":
    if "--serve" in sys.argv:
        serve()
    else:
        asyncio.run(main())
