"""Test a workflow without a key: `FunctionModel` answers from a Python function, through the real engine."""

from assay.testing.function_model import Answer, FunctionModel

__all__ = ["Answer", "FunctionModel"]
