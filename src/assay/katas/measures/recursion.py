"""Finding the functions of a Python module that call themselves, directly or through others."""

from collections import Counter

from assay.katas.measures.syntax import functions, is_function, own_nodes
from assay.katas.measures.trees import Node


def recursive_functions(module: Node) -> set[Node]:
    from scipy.sparse import dok_array
    from scipy.sparse.csgraph import connected_components

    defined = functions(module)
    numbers = {(_scopes(function)[0], function["name"].token): number for number, function in enumerate(defined)}
    calls = dok_array((len(defined) + 1, len(defined) + 1))
    for caller, function in enumerate(defined):
        for node in own_nodes(function["body"]):
            if node.type == "call":
                callees = (numbers[name] for name in _meanings(node["function"]) if name in numbers)
                if (callee := next(callees, None)) is not None:
                    calls[caller, callee] = 1
    _, groups = connected_components(calls, connection="strong")
    sizes = Counter(groups)
    return {function for number, function in enumerate(defined) if sizes[groups[number]] > 1 or calls[number, number]}


def _meanings(callee: Node) -> list[tuple[Node, str]]:
    """Where the definition may be, nearest first."""
    scopes = _scopes(callee)
    if callee.type != "attribute":
        return [(scope, callee.token) for scope in scopes if scope.type != "class_definition"]
    owners = [scope for scope in scopes if scope.type == "class_definition"][:1]
    receiver = callee["object"].token
    return [(owner, callee["attribute"].token) for owner in owners if receiver in {"self", "cls", owner["name"].token}]


def _scopes(node: Node) -> list[Node]:
    return [outer for outer in node.ancestors() if is_function(outer) or outer.type in {"class_definition", "module"}]
