"""The same app, with a tracer provider of its own that it sets as late as it can."""

import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from roost import App
from tests.observability import app as bank


def lifespan():
    provider = TracerProvider(resource=Resource({"service.name": "bank"}), shutdown_on_exit=False)
    exporter = OTLPSpanExporter(os.environ["OWN_COLLECTOR"])
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
    trace.set_tracer_provider(provider)
    yield


app = App(*bank.app.agents, lifespan=lifespan)
