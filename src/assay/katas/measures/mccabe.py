"""Cyclomatic complexity, as ESLint counts it for TypeScript and radon for Python."""

from assay.katas.measures.syntax import HANDLERS, LOOPS, TERNARIES, is_function, logical_operator
from assay.katas.measures.trees import Node

_DECISIONS = {
    *(*LOOPS, *TERNARIES, *HANDLERS),
    *("if_statement", "switch_case", "optional_chain", "assignment_pattern", "object_assignment_pattern"),
    *("elif_clause", "for_in_clause", "assert_statement"),
}


def mccabe(function: Node) -> int:
    start = function["body"] if function.type == "function_definition" else function
    return 1 + sum(map(_decides, start.walk(skip=_is_apart)))


def _is_apart(node: Node) -> bool:
    is_field_value = node.role == "value" and node.up.type == "public_field_definition"
    is_own_unit = node.type in {"class_definition", "decorated_definition", "class_static_block"}
    return is_function(node) or is_field_value or is_own_unit or node.up.type == "assert_statement"


def _decides(node: Node) -> bool:
    match node.type:
        case "else_clause":
            return node.up.type != "if_statement"
        case "if_clause":
            return node.role != "guard"
        case "case_clause":
            return not _matches_anything(node)
        case "required_parameter" | "optional_parameter":
            return bool(node["value"])
        case "?.":
            return node.up.type != "optional_chain"
        case "&&=" | "||=" | "??=":
            return True
    return node.type in _DECISIONS or logical_operator(node) is not None


def _matches_anything(case: Node) -> bool:
    patterns = [part for part in case.parts if part.type == "case_pattern"]
    is_name = patterns[0].first.type == "dotted_name" and len(patterns[0].first.parts) == 1
    return len(patterns) == 1 and (is_name or patterns[0].text == "_") and case is case.up.parts[-1]
