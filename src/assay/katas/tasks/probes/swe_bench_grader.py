"""Asks SWE-bench's own harness. It runs in the sandbox, reads one JSON question on stdin, and prints the answer."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

# The harness imports these to fetch data sets and to run containers. Grading needs none, so they are not installed.
_UNUSED = ("datasets", "dotenv", "tqdm", "unidiff")
_UNUSED_PARTS = ("swebench.harness.docker_utils", "swebench.harness.reporting", "swebench.harness.modal_eval")


def _answer(question: dict[str, Any]) -> Any:
    sys.modules.update(dict.fromkeys(_UNUSED + _UNUSED_PARTS, MagicMock()))
    harness = import_module("swebench.harness")
    if "row" not in question:
        return sorted(harness.log_parsers.PARSER_REGISTRY)
    spec = harness.utils.make_test_spec(question["row"])
    if "log" not in question:
        return spec.eval_script
    Path("log").write_text(question["log"], encoding="utf-8")
    prediction = {"instance_id": spec.instance_id, "model_patch": ""}
    return harness.grading.get_eval_report(spec, prediction, "log", include_tests_status=True)[spec.instance_id]


if __name__ == "__main__":
    json.dump(_answer(json.load(sys.stdin)), sys.stdout)
