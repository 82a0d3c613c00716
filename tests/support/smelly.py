"""Model-written samples for each smell: those that show it once, and close ones that do not."""

TWO_LINES = "{\n  a();\n  b();\n}"
THREE_LINES = "{\n  a();\n  b();\n  c();\n}"
PYTHON_BODY = "\n  a()\n  b()\n  c()\n"

TYPESCRIPT = {
    "hard_functions": ([f"class A {{ m() {{ {'if (a) b();' * 11} }} }}"], [f"function f() {{ {'if (a) b();' * 10} }}"]),
    "deep_blocks": (
        ["function f() { for (;;) while (a) try { if (b) c() } finally {} }"],
        ["function f() { for (;;) while (a) if (b) c(); else if (d) e(() => { if (g) h() }) }"],
    ),
    "long_functions": (
        ["const f = () => {\n" + "a();\n" * 29 + "}"],
        ["function f() {\n" + "a();\n\n// b\n" * 28 + "}"],
    ),
    "long_parameter_lists": (["class A { m(a, b, c, d, ...e) {} }"], ["function f(a, b, c, { d, e }) {}"]),
    "nested_switches": (["switch (a) { case b: switch (c) {} }"], ["switch (a) {} switch (b) {}"]),
    "repeated_strings": (
        ["""f("no such cell", 'no such cell', "no such cell", "no such cell")"""],
        ['f("no such cell", "no such cell")', 'f("underpopulation", "a b");' * 3, 'import "./some/module";' * 3],
    ),
    "duplicate_branches": (
        [
            f"if (x) {TWO_LINES} else if (y) c(); else {TWO_LINES}",
            "if (x) a(); else a();",
            "switch (x) { case y: a();\n b(); break; case z: c(); break; default: a();\n b(); }",
        ],
        ["if (x) a(); else if (y) b(); else a();", f"if (x) {TWO_LINES} else {THREE_LINES}"],
    ),
    "identical_functions": (
        [f"function f() {THREE_LINES}\nconst g = () => {THREE_LINES}"],
        [f"function f() {TWO_LINES}\nfunction g() {TWO_LINES}", f"f(() => {THREE_LINES}, () => {THREE_LINES})"],
    ),
    "magic_numbers": (
        ["if (a === 3) b()", "const a = b * -2", "const a = [0, 1, 2]", "a = 2", "function f(a = 2) {}"],
        ["f(0, 1, -1, 1.0, 0x1)", "const A = -3", "a[2]", "f({ a: 2 })", "a.b = 2", "parseInt(a, 10)", "f('2')"],
    ),
    "collapsible_ifs": (["if (a) { if (b) c() }"], ["if (a) { if (b) c(); else d() }", "if (a) { if (b) c(); d() }"]),
    "redundant_jumps": (
        ["function f() { a(); return; }", "for (const a of b) { c(); continue; }"],
        ["function f() { return; }", "function f() { a(); return b; }", "for (;;) { if (a) { b(); continue; } c() }"],
    ),
    "redundant_booleans": (
        ["a == true", "!false", "a && true", "if (a || false) b()"],
        ["a === true", "const a = b || false", "f(true)"],
    ),
    "useless_catches": (
        ["try { a() } catch (e) { throw e }"],
        ["try { a() } catch (e) { b(); throw e }", "try { a() } catch (e) { throw new B(e) }"],
    ),
    "returned_variables": (
        ["function f() { const a = b(); return a }", "function f() { const e = b(); throw e }"],
        ["function f() { const a: A = b(); return a }", "function f() { const a = () => a; return a }"],
    ),
    "branching_boolean_returns": (
        ["function f() { if (a) { return true } else { return false } }", "() => { if (a) return false; return true }"],
        ["function f() { if (a) return true; b(); return false }"],
    ),
    "gratuitous_conditions": (
        ["if (true) a()", "function f(a, b) { if (a && b) { c(); if (a) d() } }", "(a) => { if (!a) { if (a) b() } }"],
        ["function f(a) { if (a) { a = b(); if (a) c() } }", "while (true) a()", "(a) => { if (a) { if (a.b) c(a) } }"],
    ),
    "unused_collections": (
        ["function f() { const a = []; a.push(b) }", "function f() { const a = new Map(); a.set(b, c) }"],
        ["function f() { const a = []; a.push(b); return { a } }", "export const a = []; a.push(b)"],
    ),
    "unreachable_code": (
        ["function f() { return; a(); b() }", "function f() { if (a) return; else throw b; c() }"],
        ["function f() { return g(); function g() {} }", "function f() { try { return a() } catch {} b() }"],
    ),
}

PYTHON = {
    "hard_functions": (["def f():\n" + "  if a: b()\n" * 11], ["def f():\n" + "  if a: b()\n" * 10]),
    "deep_blocks": (
        ["def f():\n for a in b:\n  while c:\n   with d:\n    if e: g()"],
        ["def f():\n for a in b:\n  while c:\n   if d: e()\n   elif g: h()"],
    ),
    "long_functions": (["def f():\n" + "  a()\n" * 30], ["def f():\n  'Doc.'\n" + "  a()\n  # b\n" * 29]),
    "long_parameter_lists": (["def f(a, b: int, c=1, *d, **e): pass"], ["def f(self, a, /, b, *, c, d): pass"]),
    "nested_switches": (["match a:\n case 1:\n  match b:\n   case 1: pass"], ["match a:\n case 1: pass\n" * 2]),
    "repeated_strings": (["f('no such cell')\n" * 3], ["def f():\n  'The same docstring.'\n" * 3]),
    "duplicate_branches": (
        [f"if x:{PYTHON_BODY}elif y: d()\nelse:{PYTHON_BODY}", "match x:\n case 1: a()\n case _: a()"],
        ["if x: a()\nelif y: b()\nelse: a()"],
    ),
    "identical_functions": ([f"def f():{PYTHON_BODY}def g():\n  'Doc.'{PYTHON_BODY}"], ["def f(): a()\ndef g(): a()"]),
    "magic_numbers": (
        ["a == 3", "a = b * -2.5", "a += 2", "a in (1, 2)"],
        ["A = -3", "a[2]", "f(0, -1, indent=2)", "{'a': 2}", "int(a, 16)", "a: Literal[2, 3]"],
    ),
    "collapsible_ifs": (["if a:\n  if b: c()"], ["if a:\n  if b: c()\nelif d: e()"]),
    "redundant_jumps": (["def f():\n  a()\n  return", "while a:\n  b()\n  continue"], ["def f():\n  a()\n  return b"]),
    "redundant_booleans": (["a == True", "not False", "a and True"], ["a is True", "a = b or False"]),
    "useless_catches": (
        ["try: a()\nexcept B: raise", "try: a()\nexcept B as e: raise e"],
        ["try: a()\nexcept B: raise\nexcept C: d()", "try: a()\nexcept B as e: raise C from e"],
    ),
    "returned_variables": (["def f():\n  a = b()\n  return a"], ["def f(a):\n  a = b(a)\n  return a"]),
    "branching_boolean_returns": (
        ["def f():\n  if a: return True\n  return False", "def f():\n  if a: return False\n  else: return True"],
        ["def f():\n  if a: return True\n  elif b: return False\n  return c"],
    ),
    "gratuitous_conditions": (
        ["if False: a()", "if a and b:\n  c()\n  if not a: d()"],
        ["if a:\n  a = b()\n  if a: c()", "if a:\n  a.pop()\n  if a: b()"],
    ),
    "unused_collections": (
        ["def f():\n  a = []\n  a.append(b)", "def f():\n  a = {}\n  a[b] = c"],
        ["def f():\n  a = []\n  a.append(b)\n  return a", "a = []\na.append(b)"],
    ),
    "unreachable_code": (
        ["def f():\n  raise A\n  b()", "def f():\n  if a: return\n  elif b: return\n  else: return\n  c()"],
        ["def f():\n  if a: return\n  elif b: c()\n  else: return\n  d()"],
    ),
}
