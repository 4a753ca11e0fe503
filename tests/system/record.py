"""A session's record as an auditor checks it: from the export alone, with none of Roost's code."""

import json
from hashlib import sha256

from tests.support.client import session_path


async def verified_chain(client, session):
    """The session's events, once each hash has been worked out again and the last has matched the session's head."""
    head = (await client.get(session_path(session))).ok()
    export = await client.get(f"{session_path(session)}/events", raw="true", limit=head["version"])
    assert export.status == 200, export.text
    events, previous = [], "0" * 64
    for seq, line in enumerate(export.text.encode().splitlines(), 1):
        event = json.loads(line)
        digest = sha256(bytes.fromhex(event["salt"]) + line.partition(b',"data":')[2][:-1]).hexdigest()
        previous = sha256("\n".join([previous, str(seq), event["kind"], event["run"], event["at"], digest]).encode())
        previous = previous.hexdigest()
        assert (event["seq"], event["hash"]) == (seq, previous), f"the chain of {session} breaks at {seq}"
        events.append(event)
    assert previous == head["head"], f"the chain of {session} does not end at its head"
    return events


def data_of(events, kind):
    return [event["data"] for event in events if event["kind"] == kind]


def resumptions(events):
    """Why a run was taken up again, each time: `waiting`, `handover` or `takeover`."""
    return [resumed["after"] for resumed in data_of(events, "run.resumed")]
