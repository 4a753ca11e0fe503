from roost import Agent, App
from roost.app.opening import open_app
from roost.kernel.inputs import Send
from roost.runner.host import Host
from roost.runner.runner import Runner
from roost.runner.watch import Watch
from roost.store.interface import SessionKey
from roost.store.twin import TwinStore
from roost.testing import ScriptedModel

KEY = SessionKey("acme", "s")


async def test_a_watch_reads_from_the_store_what_another_worker_wrote_between_two_commits():
    store = TwinStore()
    async with open_app(App(Agent("a", ScriptedModel("Hello.")))) as app:
        runner = Runner(Host(app, store, None, "w", "w"), KEY, None, lambda _: None)
        first = (await runner.submit(Send("Hi.", "key", "0" * 32), "a")).watch
        while not first.closed:
            await first.news()
    events = await store.sessions.read(KEY, 0)
    watch = Watch(store.sessions, KEY, "a", first.report.run, 0)
    watch.give(events[:3])
    watch.give(events[-1:])
    assert [event async for event in watch.catch_up()] == events[1:]
