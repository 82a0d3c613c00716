"""Two measures of how hard a function is to follow.

McCabe's cyclomatic complexity is counted as ESLint does for TypeScript and radon for Python. G. Ann Campbell's
Cognitive Complexity is counted as SonarJS and complexipy do.

McCabe is 1, and 1 for each branch, loop, case, handler, ternary and logical operator. TypeScript adds default values
and `?.`. Python adds `assert`, each clause of a comprehension, and the `else` of a loop or `try`.

Cognitive is 1 for each break in the flow plus its depth of nesting, and 1 for each run of a logical operator. In
TypeScript every function is scored alone. In Python an inner function adds to its outer one, recursion costs 1, and
comprehensions are free.
"""

from collections import Counter
from itertools import groupby

from assay.katas.measures.syntax import HANDLERS, LOOPS, SWITCHES, TERNARIES, Node

HIGH_COMPLEXITY = 10

_DECISIONS = {*LOOPS, *TERNARIES, *HANDLERS, "if_statement", "elif_clause", "switch_case", "for_in_clause"}
_DECISIONS |= {"optional_chain", "assignment_pattern", "object_assignment_pattern", "assert_statement"}
_DECISIONS |= {"&&=", "||=", "??="}
_STRUCTURES = {*LOOPS, *SWITCHES, *TERNARIES, *HANDLERS, "if_statement"}
_LITERALS = {"number", "string", "true", "false", "null", "regex", "array", "object"}


def mccabe(function: Node) -> int:
    start = function["body"] if function.type == "function_definition" else function
    return 1 + sum(map(_decides, start.walk(skip=_is_apart)))


def _is_apart(node: Node) -> bool:
    is_field_value = node.role == "value" and node.up.type == "public_field_definition"
    is_own_unit = node.type in {"class_definition", "decorated_definition", "class_static_block"}
    return node.is_function() or is_field_value or is_own_unit or node.up.type == "assert_statement"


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
    return node.type in _DECISIONS or node.logical_operator() is not None


def _matches_anything(case: Node) -> bool:
    patterns = [part for part in case.parts if part.type == "case_pattern"]
    is_name = patterns[0].first.type == "dotted_name" and len(patterns[0].first.parts) == 1
    return len(patterns) == 1 and (is_name or patterns[0].text == "_") and case is case.up.parts[-1]


def cognitive_scores(root: Node) -> dict[Node, int]:
    """By function. In Python an inner function is part of the outer one, and has no score of its own."""
    if root.type != "module":
        return {function: _score(function) for function in root.functions()}
    outermost = filter(Node.is_function, root.walk(skip=lambda node: node.up.is_function()))
    recursive = _recursive_functions(root)
    return {function: _score(function["body"]) + len(recursive.intersection(function.walk())) for function in outermost}


def _score(start: Node) -> int:
    nesting = {start.up: 0}
    score = 0
    for node in start.walk(skip=None if start.type == "block" else Node.is_function):
        nesting[node] = nesting[node.up] + (node is not start and _nests(node))
        if node.type in _STRUCTURES and not node.is_else_if():
            score += 1 + nesting[node]
        else:
            score += _is_turn(node) + _operator_runs(node)
    return score


def _nests(node: Node) -> bool:
    """Whether it lies one level deeper than its parent."""
    parent = node.up
    match parent.type:
        case "conditional_expression":
            return node.named and node is not parent.parts[1]
        case "ternary_expression":
            return node.role != "condition"
        case "else_clause":
            return node.type != "if_statement"
        case "if_statement" | "elif_clause":
            return node.role == "consequence"
        case "except_clause":
            return node.type == "block"
        case "function_definition":
            return node.role == "body" and not _is_wrapper(parent)
    return node.role == "body" and parent.type in {*_STRUCTURES, "lambda"}


def _is_turn(node: Node) -> bool:
    """A break in the flow that costs the same at any depth."""
    jumps_to_label = node.type in {"break_statement", "continue_statement"} and bool(node.parts)
    return jumps_to_label or node.type in {"elif_clause", "else_clause"}


def _operator_runs(node: Node) -> int:
    """The runs of one operator in a whole condition: two in `a && b && c || d`."""
    if not node.logical_operator() or node.up.logical_operator() or _gives_default(node):
        return 0
    joined = node.walk(skip=lambda part: part.role != "operator" and not part.logical_operator())
    return len(list(groupby(part.type for part in joined if part.role == "operator")))


def _gives_default(node: Node) -> bool:
    """`const a = b || []` and `a = a ?? 0`."""
    if node.logical_operator() not in {"||", "??"} or node["right"].type not in _LITERALS:
        return False
    holder = node.up
    reassigns = holder.type.endswith("assignment_expression") and holder["left"].shape == node["left"].shape
    return reassigns or holder.type == "variable_declarator"


def _is_wrapper(function: Node) -> bool:
    """The inner function of a decorator, which does nothing but define and return it."""
    definition = function.up if function.up.type == "decorated_definition" else function
    if not definition.up.up.is_function() or definition not in definition.up.children[:2]:
        return False
    body = definition.up.statements()
    return len(body) == 2 and body[1].type == "return_statement" and body[1].first.token == function["name"].token


def _recursive_functions(module: Node) -> set[Node]:
    """The functions of a Python module that call themselves, directly or through others."""
    from scipy.sparse import dok_array
    from scipy.sparse.csgraph import connected_components

    defined = module.functions()
    numbers = {(_scopes(function)[0], function["name"].token): number for number, function in enumerate(defined)}
    calls = dok_array((len(defined) + 1, len(defined) + 1))
    for caller, function in enumerate(defined):
        for node in function["body"].walk(skip=Node.is_function):
            if node.type == "call":
                callees = (numbers[name] for name in _possible_definitions(node["function"]) if name in numbers)
                if (callee := next(callees, None)) is not None:
                    calls[caller, callee] = 1
    _, groups = connected_components(calls, connection="strong")
    sizes = Counter(groups)
    return {function for number, function in enumerate(defined) if sizes[groups[number]] > 1 or calls[number, number]}


def _possible_definitions(callee: Node) -> list[tuple[Node, str]]:
    """Each scope that may define what is called, nearest first, with the name."""
    scopes = _scopes(callee)
    if callee.type != "attribute":
        return [(scope, callee.token) for scope in scopes if scope.type != "class_definition"]
    owners = [scope for scope in scopes if scope.type == "class_definition"][:1]
    receiver = callee["object"].token
    return [(owner, callee["attribute"].token) for owner in owners if receiver in {"self", "cls", owner["name"].token}]


def _scopes(node: Node) -> list[Node]:
    return [outer for outer in node.ancestors() if outer.is_function() or outer.type in {"class_definition", "module"}]
