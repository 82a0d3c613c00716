"""`assay trace --format`, on the run of a coding agent."""

import base64
import json

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.katas import shell
from support.server import Say


@pytest.fixture
def exported(project, kata_lab, server, monkeypatch):
    kata_lab.skip_analysis(monkeypatch)
    kata_lab.harness("builtin")
    server.play(shell("echo $((6*7))", tokens=(100, 10)), Say("Done.", tokens=(200, 20)))
    [run] = kata_lab.run()["runs"]
    return lambda form: json.loads(project.assay("trace", run["id"], "--format", form).out)


def test_atif_puts_a_tools_result_in_the_step_that_called_it(exported):
    document = exported("atif")
    steps = document["steps"]
    assert [(step["step_id"], step["source"]) for step in steps] == list(
        enumerate(["system", "user", *["agent"] * 2], 1)
    )
    [call], [result] = steps[2]["tool_calls"], steps[2]["observation"]["results"]
    assert result == {"source_call_id": call["tool_call_id"], "content": "42\nExit code 0"}
    expected = {"total_prompt_tokens": 300, "total_completion_tokens": 30, "total_cost_usd": pytest.approx(0.00045)}
    assert {name: document["final_metrics"][name] for name in expected} == expected


def test_opentelemetrys_classes_read_the_otlp(exported):
    document = exported("otlp")
    # OTLP's JSON differs from protobuf's own in one way: its ids are in hex.
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
    root, first, second = ParseDict(document, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans
    assert (len(root.trace_id), len(root.span_id), first.parent_span_id) == (16, 8, root.span_id)
    assert root.start_time_unix_nano <= first.end_time_unix_nano <= second.end_time_unix_nano == root.end_time_unix_nano
    values = {one.key: one.value for one in second.attributes}
    assert values["gen_ai.usage.input_tokens"].int_value == 200
    assert json.loads(values["gen_ai.input.messages"].string_value)[-1]["parts"][0]["response"] == "42\nExit code 0"


def test_an_unknown_format_is_refused(project):
    assert "atif" in project.assay("trace 12345678 --format aitf").err
