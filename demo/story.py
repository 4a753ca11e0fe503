"""`make demo`: four claims about Roost, each checked on real processes as it is printed."""

import asyncio
import io
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

from demo.app import entries
from roost import Client
from roost.store.postgres import migrate
from roost_cli.local import Postgres, Redis
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

APP = Path(__file__).with_name("app.py")
CONVERSATIONS = 40
OUT = sys.stdout


class FalseClaim(Exception):
    pass


def say(text: str) -> None:
    print(text, file=OUT, flush=True)


def claim(true: object, text: str) -> None:
    say(f"   {'ok  ' if true else 'FAIL'} {text}")
    if not true:
        raise FalseClaim(text)


async def deploy(cluster: Cluster, client: Client, ledger: Path) -> None:
    say(f"\n1. {CONVERSATIONS} conversations go on while all three workers are replaced.")
    deployed = asyncio.Event()

    async def converse(session: str) -> int:
        turns, last = 0, False
        while not last:
            turns, last = turns + 1, deployed.is_set()
            run = await client.send(session, f"Question {turns}")
            if run.output != f"Answer {turns}: it is held.":
                claim(False, f"{session} had the wrong answer to question {turns}: {run.output}")
        return turns

    talking = asyncio.gather(*(converse(f"chat-{number}") for number in range(CONVERSATIONS)))
    exits = []
    for old in list(cluster.workers):
        new = await cluster.worker(APP)
        exits.append(await old.stop())
        say(f"        {new.name} has joined, and {old.name} has drained")
    deployed.set()
    turns = await talking
    kept = [len([line async for line in client.messages(f"chat-{number}")]) for number in range(CONVERSATIONS)]
    claim(
        kept == [2 * count for count in turns],
        f"all {sum(turns)} turns were answered in order, with no retry by the client",
    )
    lookups = Counter(entry["run"] for entry in entries(ledger, "get_payment"))
    claim(len(lookups) == lookups.total() == sum(turns), "no tool call was repeated")
    claim(exits == [0, 0, 0], "every old worker exited 0")


async def runaway(client: Client, ledger: Path) -> None:
    say("\n2. The sanctions check keeps failing, and the model keeps trying.")
    run = await client.send("screening", "Screen the payee of P-1042")
    claim(run.status == "exhausted" and run.reason and run.reason.code == "steps", "the budget ended the run")
    claim(run.usage.steps == len(entries(ledger, "screen_payee")) == 6, "at its 6 model calls, and not one more")


async def crash(cluster: Cluster, client: Client, ledger: Path) -> None:
    say("\n3. A worker is killed in the middle of a payment.")
    run = await client.send("release", "Release P-1042", user="alice")
    claim(
        run.status == "waiting" and not entries(ledger, "release_payment"),
        "alice asks, and it waits for a second person",
    )
    await client.decide(run.decisions[0], "approve", "bob")
    await eventually(lambda: entries(ledger, "release_payment"))
    [victim] = [worker for worker in cluster.workers if worker.pid == entries(ledger, "release_payment")[0]["pid"]]
    victim.kill()
    say(f"        bob approves, the money moves, and {victim.name} gets kill -9 before it hears back")
    run = await client.run(run.session, run.id, wait=True)
    claim(run.status == "completed" and "confirms" in run.output, f'another worker asked the bank: "{run.output}"')
    claim(len(entries(ledger, "release_payment")) == 1, "the bank's own ledger shows one release")


async def audit(cluster: Cluster, client: Client, env: dict[str, str]) -> None:
    say("\n4. An auditor asks what happened.")
    events = {event.kind: event async for event in client.events("release")}
    asked, answered = events["decision.opened"], events["decision.closed"]
    who = asked.data["user"], answered.data["user"]
    claim(who == ("alice", "bob"), f"{who[0]} asked, and {who[1]} approved at {answered.at}")
    resumed = events["run.resumed"].data
    workers = {event.data["worker"] async for event in client.events("release") if "worker" in event.data}
    claim(len(workers) > 1, f"the run was on {' and '.join(sorted(workers))}, and ended on {resumed['worker']}")
    verified = await cluster.command("verify", "release", env=env)
    claim(
        verified.returncode == 0, f"`roost verify` finds all {events['run.finished'].seq} events as they were written"
    )


async def tell(folder: Path) -> None:
    say("Starting Postgres, Redis, a router and three workers. They are real; the model is scripted.")
    ledger = folder / "ledger.jsonl"
    with Postgres(folder / "postgres") as postgres, Redis(folder / "redis") as redis:
        await migrate(postgres.url)
        async with Cluster(postgres.url, folder, redis_url=redis.url, env={"DEMO_LEDGER": str(ledger)}) as cluster:
            router, *_ = await asyncio.gather(cluster.router(), *(cluster.worker(APP) for _ in range(3)))
            key = await cluster.key("bank", "admin")
            async with Client(router.url, key, retry_seconds=0) as client:
                await deploy(cluster, client, ledger)
                await runaway(client, ledger)
                await crash(cluster, client, ledger)
                await audit(cluster, client, {"ROOST_URL": router.url, "ROOST_API_KEY": key})
    say("\nEvery claim held.")


def main() -> int:
    logs = io.StringIO()
    try:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(logs):
            asyncio.run(tell(Path(folder)))
    except Exception:
        print(logs.getvalue(), file=sys.stderr)
        raise
    return 0


if __name__ == "__main__":
    sys.exit(main())
