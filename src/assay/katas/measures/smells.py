"""Code smells. `SMELLS`, at the end, lists each rule under its kind.

Complexity: a function with a cognitive score over 10, over 30 lines of code or over 4 parameters; a block nested more
than 3 deep; a switch inside a switch.
Duplication, within a file: a string of 10 or more characters, not one word, used 3 times; a branch that repeats
another; a named function whose body of 3 or more lines repeats another.
Magic numbers: any but 0, 1 and -1, unless it is an index, a radix or the whole value of something named.
Code quality: needless or unreachable code, such as an `if` that could join the one around it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise, takewhile

from assay.katas.measures.complexity import HIGH_COMPLEXITY, cognitive_scores
from assay.katas.measures.syntax import (
    BLOCKS,
    BOOLEANS,
    CALLS,
    HANDLERS,
    LOOPS,
    MEMBERS,
    NOTHING,
    NUMBERS,
    SWITCHES,
    TYPES,
    Node,
)

Rule = Callable[[Node], Iterable[Node]]
"""From the root of a file to the nodes that show one smell."""

MAX_NESTING = 3
MAX_LINES = 30
MAX_PARAMETERS = 4
MIN_REPEATS = 3
MIN_STRING_LENGTH = 10
MIN_FUNCTION_LINES = 3

_NESTING = {*LOOPS, *SWITCHES, "if_statement", "try_statement", "with_statement"}
_NAMING = {"variable_declarator", "public_field_definition", "enum_assignment", "pair", "keyword_argument"}
_NAMING |= {"assignment", "jsx_expression"}
_THROWS = {"throw_statement", "raise_statement"}
_JUMPS = {"return_statement", *_THROWS, "break_statement", "continue_statement"}
_HOISTED = {*TYPES, "function_declaration", "generator_function_declaration", "empty_statement"}
_COLLECTION_LITERALS = {"array", "list", "set", "dictionary"}
_COLLECTIONS = {"Array", "Map", "Set", "WeakMap", "WeakSet", "list", "set", "dict", "defaultdict", "deque"}
_WRITERS = {"push", "unshift", "add", "set", "append", "appendleft", "extend", "insert", "update", "clear", "delete"}
_WRITERS |= {"pop", "shift", "splice", "sort", "reverse", "fill", "remove", "discard"}


def count_smells(roots: Sequence[Node]) -> dict[str, int]:
    counts = {
        kind: sum(len(list(rule(root))) for rule in rules.values() for root in roots) for kind, rules in SMELLS.items()
    }
    return {"total": sum(counts.values()), **counts}


def _each(smells: Callable[[Node], bool], among: Rule = Node.walk) -> Rule:
    """The rule for a smell that shows in one node by itself."""
    return lambda root: filter(smells, among(root))


def _nests(node: Node) -> bool:
    return node.type in _NESTING and not node.is_else_if()


def _is_too_deep(node: Node) -> bool:
    in_its_function = takewhile(lambda outer: not outer.is_function(), node.ancestors())
    return _nests(node) and sum(map(_nests, in_its_function)) >= MAX_NESTING


def _has_many_parameters(function: Node) -> bool:
    parameters = [part for part in function["parameters"].parts if not part.type.endswith("_separator")]
    return sum((part.token or part.first.token) not in {"self", "cls", "this"} for part in parameters) > MAX_PARAMETERS


def _is_nested_switch(node: Node) -> bool:
    return node.type in SWITCHES and any(outer.type in SWITCHES for outer in node.ancestors())


def _repeated_strings(root: Node) -> Iterator[Node]:
    """Short strings and single words are names, and may repeat."""
    uses = defaultdict(list)
    for node in root.running_nodes():
        if node.type == "string" and node.role != "key" and not node.has("interpolation"):
            text = "".join(part.token for part in node.children[1:-1]).strip()
            if len(text) >= MIN_STRING_LENGTH and re.search(r"\W", text) and node.up.type != "jsx_attribute":
                uses[text].append(node)
    return (nodes[0] for nodes in uses.values() if len(nodes) >= MIN_REPEATS)


def _duplicate_branches(root: Node) -> Iterator[Node]:
    """A branch of one line may repeat another, unless every branch is the same."""
    for node in root.walk():
        branches = [branch for branch in _branches(node) if branch]
        shapes = [tuple(statement.shape for statement in branch) for branch in branches]
        all_alike = len(set(shapes)) == 1
        seen = set()
        for branch, shape in zip(branches, shapes, strict=True):
            if shape in seen and (all_alike or branch[-1].last_line > branch[0].first_line):
                yield branch[0]
            seen.add(shape)


def _identical_functions(root: Node) -> Iterator[Node]:
    """Named ones only: callbacks are often alike."""
    seen = set()
    for function in root.functions():
        body = function["body"].statements()
        is_named = function.type.endswith(("_declaration", "_definition")) or function.up.type == "variable_declarator"
        if is_named and body and body[-1].last_line - body[0].first_line + 1 >= MIN_FUNCTION_LINES:
            shape = tuple(statement.shape for statement in body)
            if shape in seen:
                yield function
            seen.add(shape)


def _branches(node: Node) -> Iterator[list[Node]]:
    if node.type in SWITCHES:
        for case in node["body"].parts:
            body = [part for part in case.parts if part.role in {"body", "consequence"}]
            body = body[0].statements() if len(body) == 1 else body
            yield body[:-1] if body and body[-1].text.rstrip(";") == "break" else body
    elif node.type == "if_statement" and not node.is_else_if():
        clauses = [node]
        for clause in clauses:
            if clause.first.is_else_if():
                clauses.append(clause.first)
            else:
                yield (clause["consequence"] or clause.first).statements()
                clauses.extend(part for part in clause.parts if part.role == "alternative")


def _is_magic_number(node: Node) -> bool:
    """Any number but 0 and 1, unless it is the value of something with a name, an index or a radix."""
    if not (node.named and node.type in NUMBERS) or _is_zero_or_one(node.token):
        return False
    is_signed = node.up.type in {"unary_expression", "unary_operator"} and node.up["operator"].type in {"+", "-"}
    number = node.up if is_signed else node
    holder, callee = number.up, number.up.up["function"]
    sets_field = holder.type.endswith("assignment_expression") and holder["left"].type != "identifier"
    parses = callee.token in {"parseInt", "int"} or callee["property"].token == "parseInt"
    is_radix = parses and holder.role == "arguments" and number is not holder.first
    return not (holder.type in _NAMING or sets_field or number.role in {"index", "subscript", "name"} or is_radix)


def _is_zero_or_one(literal: str) -> bool:
    digits = literal.removesuffix("n")
    with suppress(ValueError):
        return (int(digits, 0) if digits[1:2].lower() in {"x", "o", "b"} else float(digits)) in {0, 1}
    return False


def _only_statement(body: Node) -> Node:
    inside = body.statements()
    return inside[0] if len(inside) == 1 else NOTHING


def _is_collapsible_if(node: Node) -> bool:
    both = (node, _only_statement(node["consequence"]))
    return all(one.type == "if_statement" and not one["alternative"] for one in both)


def _ends_in_redundant_jump(block: Node) -> bool:
    if block.role != "body" or len(body := block.statements()) < 2 or body[-1].parts:
        return False
    if block.up.type in LOOPS:
        return body[-1].type == "continue_statement"
    return block.up.is_function() and body[-1].type == "return_statement"


def _is_redundant_boolean(node: Node) -> bool:
    """Strict comparisons are left alone, as is `a || false` for a value: both tell a boolean from other things."""
    if node.type not in BOOLEANS:
        return False
    holder, operator = node.up, node.up.logical_operator()
    gives_default = operator in {"||", "or", "??"} and node.role == "right" and holder.role != "condition"
    compared = any(part.type in {"==", "!="} for part in holder.children[1:2])
    return holder.is_negation() or compared or bool(operator and not gives_default)


def _has_useless_catch(node: Node) -> bool:
    """Only the last handler counts, since one that throws again keeps the error from those after it."""
    if not (handlers := [part for part in node.parts if part.type in HANDLERS]):
        return False
    throw = _only_statement(handlers[-1].parts[-1])
    caught = handlers[-1]["parameter"] or handlers[-1].first["alias"]
    return throw.type in _THROWS and [part.text for part in throw.parts] in ([], [caught.text])


def _returned_variables(root: Node) -> Iterator[Node]:
    """A variable that is declared only to be returned or thrown by the next statement."""
    mentions = cache(lambda scope: Counter(node.token for node in scope.walk() if node.type != "property_identifier"))
    for block in root.walk():
        if block.type in {*BLOCKS, "switch_case"} and len(body := block.parts) > 1:
            declaration, ending = body[-2].first, body[-1]
            name = declaration["left"] if declaration.type == "assignment" else declaration["name"]
            declares = declaration.type in {"variable_declarator", "assignment"} and len(body[-2].parts) == 1
            if declares and not declaration["type"] and ending.type in {*_THROWS, "return_statement"}:
                scope = next(filter(Node.is_function, block.ancestors()), block) if root.type == "module" else block
                if name.token and ending.first.token == name.token and mentions(scope)[name.token] == 2:
                    yield declaration


def _branching_boolean_returns(root: Node) -> Iterator[Node]:
    """`if (a) return true; return false;`"""
    for holder in root.walk():
        for node, following in pairwise([*holder.parts, NOTHING]):
            if node.type == "if_statement" and not node.is_else_if() and _returns_boolean(node["consequence"]):
                otherwise = node["alternative"].first if node["alternative"] else following
                if _returns_boolean(otherwise):
                    yield node


def _returns_boolean(body: Node) -> bool:
    statement = _only_statement(body)
    return statement.type == "return_statement" and statement.first.type in BOOLEANS


def _gratuitous_conditions(root: Node) -> set[Node]:
    """`if (true)`, and a name that is tested again inside the branch that it selects."""
    found: set[Node] = set()
    for node in root.walk():
        if node.type in {"if_statement", "elif_clause"}:
            if node["condition"].type in BOOLEANS:
                found.add(node["condition"])
            elif settled := _settled_by(node["condition"]):
                names = [name for name in node["consequence"].walk(skip=Node.is_function) if name.token in settled]
                changed = {name.token for name in names if _is_assigned(name)}
                found.update(name for name in names if name.token not in changed and _is_tested(name))
    return found


def _unused_collections(root: Node) -> Iterator[Node]:
    """A local collection that is written to and never read."""
    declared: dict[Node, dict[str, Node]] = defaultdict(dict)
    for node in root.walk():
        name, scope = _collection_declared(node)
        if name.type == "identifier" and scope:
            declared[scope].setdefault(name.token, name)
    for scope, names in declared.items():
        uses = defaultdict(list)
        for node in scope.walk():
            if node.type in {"identifier", "shorthand_property_identifier"} and names.get(node.token, node) is not node:
                uses[node.token].append(node)
        yield from (names[name] for name, nodes in uses.items() if all(map(_only_writes, nodes)))


def _unreachable_code(root: Node) -> Iterator[Node]:
    """The first statement of each block that cannot be reached."""
    leaving: set[Node] = set()
    for node in reversed(list(root.walk())):
        if node.type in {*BLOCKS, "switch_case", "switch_default"}:
            body = [part for part in node.parts if part.type not in _HOISTED]
            if exits := [index for index, statement in enumerate(body) if statement in leaving]:
                leaving.add(node)
                yield from body[exits[0] + 1 :][:1]
        elif node.type in _JUMPS or ((ways := _ways_through(node)) and leaving.issuperset(ways)):
            leaving.add(node)


def _ways_through(node: Node) -> list[Node]:
    """The parts of which one must run to its end for the statement to."""
    if node.type in {*HANDLERS, "else_clause", "elif_clause"}:
        return node.parts[-1:]
    if node.type == "if_statement" and node.has("else_clause"):
        return node.parts[1:]
    if node.type == "try_statement":
        return [node["body"], *(part for part in node.parts if part.type in HANDLERS)]
    return []


def _settled_by(condition: Node) -> set[str]:
    """The names that are known to be true or false once the condition holds."""
    terms = condition.walk(skip=lambda node: node.up.logical_operator() not in {"&&", "and"})
    names = (term.first if term.is_negation() else term for term in terms)
    return {name.token for name in names if name.type == "identifier"}


def _is_tested(name: Node) -> bool:
    if name.type != "identifier":
        return False
    while name.up.is_negation() or name.up.logical_operator() in {"&&", "||", "and", "or"}:
        name = name.up
    return name.role == "condition" and name.up.type in {"if_statement", "elif_clause"}


def _is_assigned(name: Node) -> bool:
    while name.up.type.endswith("pattern") or name.up.type == "pattern_list":
        name = name.up
    if name.up.type in MEMBERS:
        # A Python collection turns false when a method empties it.
        return name.up.type == "attribute"
    binds = "assignment" in name.up.type or name.up.type.startswith("for_")
    return (binds and name.role == "left") or name.role == "name" or name.up.type == "update_expression"


def _collection_declared(node: Node) -> tuple[Node, Node]:
    """Its name and scope. One that other modules can reach has no scope."""
    if node.type == "variable_declarator" and _is_collection(node["value"]):
        holder = node.up.up
        return node["name"], NOTHING if holder.type == "export_statement" else holder
    if node.type == "assignment" and _is_collection(node["right"]):
        scope = next((outer for outer in node.ancestors() if outer.type.endswith("_definition")), NOTHING)
        return node["left"], scope if scope.is_function() else NOTHING
    return NOTHING, NOTHING


def _is_collection(value: Node) -> bool:
    return value.type in _COLLECTION_LITERALS or (value["constructor"] or value["function"]).token in _COLLECTIONS


def _only_writes(name: Node) -> bool:
    access, use = name.up, name.up.up
    if name.role == "object" and use.type in CALLS:
        return use.method_name() in _WRITERS and use.up.type == "expression_statement"
    is_element = access.type in {"subscript", "subscript_expression"} and name.role in {"object", "value"}
    return is_element and access.role == "left" and use.type in {"assignment", "assignment_expression"}


SMELLS: dict[str, dict[str, Rule]] = {
    "complexity": {
        "hard_functions": lambda root: [one for one, n in cognitive_scores(root).items() if n > HIGH_COMPLEXITY],
        "deep_blocks": _each(_is_too_deep),
        "long_functions": _each(lambda function: function.code_lines() > MAX_LINES, among=Node.functions),
        "long_parameter_lists": _each(_has_many_parameters, among=Node.functions),
        "nested_switches": _each(_is_nested_switch),
    },
    "duplication": {
        "repeated_strings": _repeated_strings,
        "duplicate_branches": _duplicate_branches,
        "identical_functions": _identical_functions,
    },
    "magic_numbers": {"magic_numbers": _each(_is_magic_number, among=Node.running_nodes)},
    "code_quality": {
        "collapsible_ifs": _each(_is_collapsible_if),
        "redundant_jumps": _each(_ends_in_redundant_jump),
        "redundant_booleans": _each(_is_redundant_boolean),
        "useless_catches": _each(_has_useless_catch),
        "returned_variables": _returned_variables,
        "branching_boolean_returns": _branching_boolean_returns,
        "gratuitous_conditions": _gratuitous_conditions,
        "unused_collections": _unused_collections,
        "unreachable_code": _unreachable_code,
    },
}
