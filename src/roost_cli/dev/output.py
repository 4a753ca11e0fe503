"""What `roost dev` tells its user."""

import json
import re
import shlex
import sys
from pathlib import Path

from roost_cli import demo, terminal


def say(text: str) -> None:
    terminal.write(sys.stdout, "\n".join(map(terminal.line, text.split("\n"))), end="\n")


def welcome(url: str, *, app: str | None, agents: list[str], model: str | None, workers: int, data_dir: Path) -> None:
    if app is None:
        session, message = "demo", {"content": demo.QUESTION, "user": "alice"}
        serving = "the bank demo"
        model = model or "scripted, not a real one. For a real one, add --model openai:gpt-5-mini"
    else:
        # A session keeps its agent for good, so each agent's example has a session of its own.
        agent = agents[0] if agents else ""
        session, message = re.sub(r"[^\w-]", "-", f"try-{agent}", flags=re.ASCII), {"content": "Hello", "agent": agent}
        serving = f"{', '.join(agents)} from {app}. Saving a file deploys it"
    facts = {
        "Serving": serving,
        "Model": model,
        "Workers": workers,
        "Data": data_dir,
        "Console": url,
        "API": f"{url}/docs",
    }
    say(
        f"\nRoost is ready at {url}, with no keys. Ctrl-C stops it.\n\n"
        + "".join(f"  {name:<9}{fact}\n" for name, fact in facts.items() if fact)
        + "\nTry it:\n\n"
        + f"  curl {url}/v1/sessions/{session}/messages -H 'Content-Type: application/json' "
        + f"-d {shlex.quote(json.dumps(message))}\n"
    )
