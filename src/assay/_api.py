"""What `import assay` offers."""

from assay.engine.failures import BadReply, Malformed, Refused, StepFailed
from assay.engine.jobs import Job
from assay.engine.lab import Lab
from assay.engine.prompts import Prompt, PromptFile
from assay.engine.results import JobResult, Observer
from assay.engine.run import Run, RunContext
from assay.engine.subruns import SubRuns
from assay.engine.tags import tagged
from assay.engine.tools import FunctionTool, ToolError, ToolLoop, tool
from assay.engine.workflow import Forecast, Workflow
from assay.errors import AssayError, CostGuardError, UsageError
from assay.evals import Ask, Outputs, Sample, Score, evaluate
from assay.llm.messages import Image, Message, Outcome, Reply, Request, Tool, ToolCall, ToolResult
from assay.llm.models import Model
from assay.llm.wire import WireRequest

__all__ = [
    "Ask",
    "AssayError",
    "BadReply",
    "CostGuardError",
    "Forecast",
    "FunctionTool",
    "Image",
    "Job",
    "JobResult",
    "Lab",
    "Malformed",
    "Message",
    "Model",
    "Observer",
    "Outcome",
    "Outputs",
    "Prompt",
    "PromptFile",
    "Refused",
    "Reply",
    "Request",
    "Run",
    "RunContext",
    "Sample",
    "Score",
    "StepFailed",
    "SubRuns",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolLoop",
    "ToolResult",
    "UsageError",
    "WireRequest",
    "Workflow",
    "evaluate",
    "tagged",
    "tool",
]
