"""What `import assay` offers."""

from assay.engine.failures import BadReply, Malformed, Refused, StepFailed
from assay.engine.lab import Lab, Observer
from assay.engine.planning.plans import JobResult
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.prompts import Prompt, PromptFile
from assay.engine.workflows.tags import tagged
from assay.engine.workflows.tools import FunctionTool, ToolError, ToolLoop, tool
from assay.engine.workflows.workflow import Forecast, Run, RunContext, Workflow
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
