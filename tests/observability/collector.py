"""An OTLP/HTTP receiver on loopback."""

from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import eventually


@dataclass(frozen=True)
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    links: list
    events: list
    failed: bool


def outline(spans, parent):
    """The spans under `parent` as indented lines, in the order in which they started."""
    children = [span for span in spans if span.parent == parent]
    return [line for span in children for line in (span.name, *(f"  {line}" for line in outline(spans, span.id)))]


class Collector:
    def __init__(self):
        self.received = b""
        self._started = []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self._receive)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def spans(self):
        return [span for _, span in sorted(self._started, key=lambda pair: pair[0])]

    async def trace(self, trace, count):
        """A trace's spans, once this many have come."""

        def arrived():
            spans = [span for span in self.spans if span.trace == trace]
            return len(spans) >= count and spans

        return await eventually(arrived)

    async def _receive(self, request):
        body = await request.read()
        self.received += body
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _values(batch.resource.attributes)["service.name"]
            for sent in (span for scope in batch.scope_spans for span in scope.spans):
                ids = sent.trace_id.hex(), sent.span_id.hex(), sent.parent_span_id.hex()
                links, events = [link.span_id.hex() for link in sent.links], [event.name for event in sent.events]
                span = Span(service, sent.name, *ids, _values(sent.attributes), links, events, sent.status.code == 2)
                self._started.append((sent.start_time_unix_nano, span))
        return web.Response(content_type="application/x-protobuf")


def _values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}
