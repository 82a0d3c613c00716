"""What the two grammars call the same things."""

from collections.abc import Iterator

from assay.katas.measures.trees import NOTHING, Node

# A Python lambda holds one expression, so it is counted with the function around it.
FUNCTIONS = frozenset(
    {"function_declaration", "function_expression", "generator_function", "generator_function_declaration"}
    | {"arrow_function", "method_definition", "function_definition"}
)
BLOCKS = frozenset({"statement_block", "block"})
LOOPS = frozenset({"for_statement", "for_in_statement", "while_statement", "do_statement"})
SWITCHES = frozenset({"switch_statement", "match_statement"})
TERNARIES = frozenset({"ternary_expression", "conditional_expression"})
HANDLERS = frozenset({"catch_clause", "except_clause"})
CALLS = frozenset({"call_expression", "call"})
MEMBERS = frozenset({"member_expression", "attribute"})
NUMBERS = frozenset({"number", "integer", "float"})
BOOLEANS = frozenset({"true", "false"})
IMPORTS = frozenset({"import_statement", "import_from_statement", "future_import_statement"})
TYPES = frozenset(
    {"type_annotation", "type_alias_declaration", "interface_declaration", "type_arguments", "type_parameters"}
    | {"literal_type", "ambient_declaration", "type", "type_alias_statement"}
)


def is_function(node: Node) -> bool:
    return node.type in FUNCTIONS


def functions(root: Node) -> list[Node]:
    return [node for node in root.walk() if is_function(node)]


def own_nodes(function: Node) -> Iterator[Node]:
    """Its code, less that of the functions inside it."""
    return function.walk(skip=is_function)


def running_nodes(root: Node) -> Iterator[Node]:
    """The code that does something: no types, imports or docstrings."""
    return root.walk(skip=lambda node: node.type in TYPES or is_import(node) or is_docstring(node))


def is_import(node: Node) -> bool:
    return node.type in IMPORTS or (node.type == "export_statement" and bool(node["source"]))


def is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and node.first.type in {"string", "concatenated_string"}


def is_else_if(node: Node) -> bool:
    """TypeScript's counterpart of `elif`."""
    return node.type == "if_statement" and node.up.type == "else_clause"


def logical_operator(node: Node) -> str | None:
    operator = node["operator"].type if node.type in {"binary_expression", "boolean_operator"} else None
    return operator if operator in {"&&", "||", "??", "and", "or"} else None


def is_negation(node: Node) -> bool:
    return node.type == "not_operator" or (node.type == "unary_expression" and node.has("!"))


def statements(body: Node) -> list[Node]:
    """Of a block, or of the single statement that stands in for one."""
    if body.type in BLOCKS:
        return [part for part in body.parts if not is_docstring(part)]
    return [body] if body else []


def method_of(call: Node) -> Node:
    """The `b` of `a.b()`."""
    callee = call["function"]
    return (callee["property"] or callee["attribute"]) if callee.type in MEMBERS else NOTHING


def code_lines(node: Node) -> int:
    """Lines that hold more than comments and docstrings."""
    tokens = (part for part in node.walk(skip=is_docstring) if part.token)
    return len({line for token in tokens for line in range(token.first_line, token.last_line + 1)})
