"""Sets up OpenTelemetry as any application would. The endpoint comes from OTEL_EXPORTER_OTLP_ENDPOINT."""

import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

provider = TracerProvider()
# The simple processor sends each span in a request of its own.
processor = SimpleSpanProcessor if os.environ.get("SPANS") == "apart" else BatchSpanProcessor
provider.add_span_processor(processor(OTLPSpanExporter(timeout=60)))
trace.set_tracer_provider(provider)
