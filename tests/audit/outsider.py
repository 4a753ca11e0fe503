"""An auditor's script, written from docs/events.md with the standard library: `python outsider.py EXPORT`."""

import json
import sys
from hashlib import sha256
from pathlib import Path


def verified(path):
    previous, events = "0" * 64, []
    for line in filter(None, map(bytes.strip, Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines())):
        event, seq = json.loads(line), len(events) + 1
        data = line.partition(b',"data":')[2][:-1]
        digest = sha256(bytes.fromhex(event["salt"]) + data).hexdigest()
        previous = sha256("\n".join([previous, str(seq), event["kind"], event["run"], event["at"], digest]).encode())
        previous = previous.hexdigest()
        if (event["seq"], event["hash"]) != (seq, previous):
            sys.exit(f"Event {seq} does not verify.")
        events.append(event)
    return events or sys.exit("The export is empty.")


def account(events):
    runs, user, worker, decisions, approvers, charges = {}, events[0]["data"].get("user"), None, {}, {}, {}
    for event in events:
        kind, data, run = event["kind"], event["data"], runs.get(event["run"].partition(".")[0])
        if kind == "message.accepted" and not data.get("steer"):
            asked = {"user": user, "key": data.get("key_id"), "at": event["at"], "content": data["content"]}
            runs[event["run"]] = {"asked": asked, "workers": [], "tools": {}, "compactions": 0, "cost_usd": 0.0}
        elif kind in ("run.started", "run.resumed"):
            worker = data["worker"]
            run["workers"].append([data.get("after", "start"), worker])
        elif kind == "decision.opened":
            decisions[data["id"]] = data["call"]
        elif kind == "decision.closed" and data["status"] == "approved":
            approvers[decisions[data["id"]]] = data.get("user")
        elif kind == "tool.cleared":
            approvers[data["call"]] = data.get("approved_by")
        elif kind == "tool.started":
            started = {"tool": data["tool"], "arguments": data["arguments"], "at": event["at"], "worker": worker}
            run["tools"][data["call"]] = started | {"approved_by": approvers.get(data["call"])}
        elif kind == "tool.finished" and data["call"] in run["tools"]:
            run["tools"][data["call"]]["outcome"] = data["outcome"]
        elif kind == "model.requested":
            charges[event["seq"]] = data.get("cost_usd", 0.0)
            run["cost_usd"] += charges[event["seq"]]
        elif kind in ("model.replied", "context.compacted") or (kind == "model.failed" and data.get("released")):
            run["cost_usd"] += data.get("cost_usd", 0.0) - charges[data["cause"]]
            run["compactions"] += kind == "context.compacted"
    return runs


if __name__ == "__main__":
    print(json.dumps(account(verified(sys.argv[1])), indent=2))
