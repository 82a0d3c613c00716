"""Three real transcripts, whose stories were checked by reading them, and model-written ones in each format."""

import json
import os
from dataclasses import astuple

import pytest

from assay.katas.activity.tdd import measure_process
from assay.katas.activity.transcripts import read_transcript
from assay.llm.messages import Usage

from support.stories import story_of

SPEC = 'it("a", () => {});'
RED, GREEN = "Tests  1 failed (1)", "Tests  1 passed (1)"


@pytest.fixture
def real(shared_data):
    return shared_data / "transcripts"


def save(path, *records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def by_model(usage):
    counts = {
        bill.model: [astuple(one.usage) for one in usage.bills if one.model == bill.model] for bill in usage.bills
    }
    return {model: Usage(*map(sum, zip(*rows, strict=True))) for model, rows in counts.items()}


def story(folder):
    return story_of(read_transcript(folder).events("typescript"))


@pytest.mark.parametrize(
    ("harness", "tokens", "subagents", "peak"),
    [("claude", 3_105_238, 0, 85_834), ("opencode", 1_267_074, 0, 44_329), ("cursor", 799_400, None, None)],
)
def test_real_usage(real, harness, tokens, subagents, peak):
    usage = read_transcript(real / harness)
    total = sum(bill.usage.input + bill.usage.output for bill in usage.bills)
    assert (total, usage.subagent_tokens, usage.peak_prompt_tokens) == (tokens, subagents, peak)
    assert (usage.reported_cost, usage.cut_off) == (None, None)


def test_real_cache_writes_are_told_apart_by_their_lifetime(real):
    expected = Usage(uncached=106, cache_read=3_033_661, cache_write_1h=57_419, output=14_052)
    assert by_model(read_transcript(real / "claude")) == {"claude-opus-4-7": expected}


@pytest.mark.parametrize(
    ("harness", "told", "figures"),
    [
        (
            "claude",
            "test-list T0 P red T1 empty 0/1 green P 1/0 refactor red T1 2/0 red T1 3/0 T1 3/1 green P 4/0"
            " refactor P 4/0 red T1 5/0 red T1 6/0 red T1 7/0 red T1 8/0 refactor P 8/0",
            [8, 6, 2, 14, 14],
        ),
        (
            "opencode",
            "test-list T0 red T1 empty 0/0 P 0/1 green P 1/0 refactor T1 2/0 T1 3/0 T0 T1 3/1 P 4/0 P 4/0"
            " T1 5/0 T1 6/0 T1 7/0 T1 8/0 T1 9/0 9/0",
            [9, 7, 1, 4, 4],
        ),
        (
            "cursor",
            "test-list red green T0 P T1 empty empty 0/1 P 1/0 refactor T1 2/0 T1 3/0 T1 3/1 P 4/0 refactor"
            " T1 5/0 T1 5/1 P 6/0 refactor T1 6/1 P 7/0 refactor T1 8/0 8/0",
            [8, 4, 4, 8, 8],
        ),
    ],
    ids=["claude", "opencode", "cursor"],
)
def test_real_stories(real, harness, told, figures):
    names = "cycle_count tests_passed_immediately refactorings_applied predictions_correct predictions_total"
    summary = measure_process(real / harness, "typescript")["summary_metrics"]
    assert (story(real / harness), [summary[name] for name in names.split()]) == (told, figures)


@pytest.mark.parametrize(
    "name", ["claude/transcript.jsonl", "opencode/transcript-opencode.json", "cursor/transcript-cursor.jsonl"]
)
def test_a_transcript_that_was_cut_off_gives_its_beginning(real, tmp_path, name):
    whole = (real / name).read_bytes()
    (tmp_path / (real / name).name).write_bytes(whole[: len(whole) // 2])
    assert "0/1" in story(tmp_path) and story((real / name).parent).startswith(story(tmp_path) + " ")


def claude_call(second, name, arguments, output, model="big", is_error=False):
    stamp = {"timestamp": f"2026-01-01T00:00:{second:02}Z", "cwd": "/run"}
    use = {"type": "tool_use", "id": f"t{second}", "name": name, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": f"t{second}", "content": output, "is_error": is_error}
    message = {"id": f"m{second}", "model": model}
    return [
        {"type": "assistant", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 1}}, **stamp},
        {
            "type": "assistant",
            "message": message | {"usage": {"input_tokens": 100, "output_tokens": 7}, "content": [use]},
            **stamp,
        },
        {"type": "user", "message": {"content": [result]}, **stamp},
    ]


def test_claudes_subagents_are_counted_and_followed(tmp_path):
    save(
        tmp_path / "transcript.jsonl",
        *claude_call(1, "Write", {"file_path": "/run/src/a.spec.ts", "content": SPEC}, ""),
        *claude_call(2, "Write", {"file_path": "/run/src/refused.ts", "content": "a"}, "", is_error=True),
        *claude_call(3, "Write", {"file_path": "/tmp/src/elsewhere.ts", "content": "a"}, ""),
        *claude_call(4, "Bash", {"command": "npm test"}, RED, is_error=True),
        *claude_call(5, "Agent", {"subagent_type": "green"}, [{"type": "text", "text": GREEN}]),
        *claude_call(7, "Bash", {"command": "npm test"}, GREEN),
    )
    assert (
        read_transcript(tmp_path).subagent_tokens
        is measure_process(tmp_path, "typescript")["tdd"]["cycles_total"]
        is None
    )
    helper = claude_call(6, "Write", {"file_path": "/run/src/a.ts", "content": "a"}, "", model="small")
    save(tmp_path / "transcript-subagents/agent-1.jsonl", *helper)
    usage = read_transcript(tmp_path)
    assert (by_model(usage), usage.subagent_tokens) == (
        {"big": Usage(600, output=42), "small": Usage(100, output=7)},
        107,
    )
    assert story(tmp_path) == "T1 0/1 green P 1/0"
    assert measure_process(tmp_path, "typescript")["summary_metrics"]["subagent_token_total"] == 107


def pi_messages(name, arguments, output, tokens):
    usage = {"input": tokens, "output": 1, "cacheRead": 10, "cacheWrite": 2, "cost": {"total": 0.25}}
    call = {"type": "toolCall", "id": name, "name": name, "arguments": arguments}
    return [
        {"role": "assistant", "model": "m", "content": [call], "usage": usage},
        {"role": "toolResult", "toolCallId": name, "content": [{"type": "text", "text": output}]},
    ]


def test_pi_counts_each_request_once_with_its_subagents(tmp_path):
    helper = pi_messages("write", {"path": "src/a.ts", "content": "a"}, "", 900)
    main = [
        *pi_messages("bash", {"command": f"cat > src/a.spec.ts <<E\n{SPEC}\nE\nnpm test"}, RED, 100),
        *pi_messages("subagent", {"agent": "green", "task": "Go."}, "", 200),
        *pi_messages("bash", {"command": "npm test"}, GREEN, 300),
    ]
    lines = [{"type": "message_end", "message": message} for message in main]
    results = {"details": {"results": [{"messages": helper, "usage": {"input": 900}}]}}
    lines.insert(3, {"type": "tool_execution_end", "toolCallId": "subagent", "result": results})
    save(tmp_path / "transcript-pi.jsonl", *lines, {"type": "agent_end", "messages": main})
    usage = read_transcript(tmp_path)
    assert by_model(usage) == {"m": Usage(uncached=1500, cache_read=40, cache_write=8, output=4)}
    assert (usage.subagent_tokens, usage.peak_prompt_tokens, usage.reported_cost) == (913, 312, 1)
    assert story(tmp_path) == "T1 0/1 green P 1/0"


def claude_error(error, status=None):
    return {"type": "assistant", "isApiErrorMessage": True, "error": error, "apiErrorStatus": status}


def opencode_error(**data):
    return {"info": {"role": "assistant", "error": {"name": "APIError", "data": data}}}


def pi_error(text):
    return {"type": "message_end", "message": {"role": "assistant", "stopReason": "error", "errorMessage": text}}


RETRYING = {"type": "system", "subtype": "api_error", "error": {"status": 529}}
PROSE = {"role": "assistant", "content": [{"type": "text", "text": "429 rate limit: overloaded"}]}
NO_CREDIT = json.dumps({"error": {"code": "insufficient_quota"}})
GAVE_UP = {"type": "auto_retry_end", "success": False}


@pytest.mark.parametrize(
    ("name", "records", "reason"),
    [
        ("transcript.jsonl", [claude_error("rate_limit")], "rate-limited"),
        ("transcript.jsonl", [claude_error("unknown", 503)], "transient-api-error"),
        ("transcript.jsonl", [claude_error("billing_error", 400)], "quota-exhausted"),
        ("transcript.jsonl", [RETRYING, claude_error("unknown", 400)], None),
        ("transcript.jsonl", [RETRYING], "rate-limited"),
        ("transcript.jsonl", [RETRYING, {"type": "assistant", "message": PROSE}], None),
        ("transcript-opencode.json", [{"messages": [opencode_error(statusCode=429)]}], "rate-limited"),
        (
            "transcript-opencode.json",
            [{"messages": [opencode_error(statusCode=429, responseBody=NO_CREDIT)]}],
            "quota-exhausted",
        ),
        ("transcript-opencode.json", [{"messages": [opencode_error(isRetryable=True)]}], "transient-api-error"),
        ("transcript-opencode.json", [{"messages": [opencode_error(statusCode=429), {"info": PROSE}]}], None),
        ("transcript-pi.jsonl", [pi_error("429 {}"), GAVE_UP], "pi-retries-exhausted"),
        ("transcript-pi.jsonl", [pi_error("402 {}")], "quota-exhausted"),
        ("transcript-pi.jsonl", [pi_error("Line 429 is wrong")], None),
        ("transcript-pi.jsonl", [GAVE_UP, {"type": "message_end", "message": PROSE}], None),
    ],
)
def test_cut_off(tmp_path, name, records, reason):
    save(tmp_path / name, *records)
    assert read_transcript(tmp_path).cut_off == reason


def test_files_that_are_no_transcripts_measure_nothing(tmp_path):
    save(tmp_path / "outside/transcript.jsonl", *claude_call(1, "Bash", {}, ""), claude_error("rate_limit"))
    (tmp_path / "transcript.jsonl").symlink_to(tmp_path / "outside/transcript.jsonl")
    os.mkfifo(tmp_path / "transcript-cursor.jsonl")
    (tmp_path / "transcript-opencode.json").write_bytes(b'\xff{"messages": [7, ' + b"[" * 100_000)
    save(tmp_path / "transcript-pi.jsonl", [], {"type": "message_end", "message": {"role": "assistant", "usage": "a"}})
    assert (read_transcript(tmp_path).bills, read_transcript(tmp_path).cut_off) == ([], None)
    assert {value for part in measure_process(tmp_path, "python").values() for value in part.values()} == {None}
