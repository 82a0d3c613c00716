"""How often the code measures agree with independent tools, on code that others wrote.

Python: the standard library, against radon and complexipy. TypeScript: the sources that three npm packages
ship, against ESLint and SonarJS. Needs npm. With `--show`, each disagreement is listed.

Python's scores are matched by function name, TypeScript's by value (cognitive ones only above 0), and smells by their
number in a file. complexipy differs on whether a call is recursive when its name is bound twice. SonarJS scores higher
after a function that is a branch of a ternary. ESLint also counts overload signatures and `this` as parameters, and
the values of fields and enum members and literal types as magic numbers. Eight rules find nothing in this code, and
the tests compare those on model-written samples.
"""

import ast
import json
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from complexipy import code_complexity
from radon.complexity import cc_visit_ast

from assay.katas.measures.complexity import cognitive_scores, mccabe
from assay.katas.measures.smells import SMELLS
from assay.katas.measures.syntax import Node, parse

LINTERS = ["eslint@9.39.5", "eslint-plugin-sonarjs@1.0.4", "@typescript-eslint/parser@8.77.0", "typescript@5.9.3"]
CORPUS = {"rxjs": "7.8.1", "immer": "10.1.1", "mobx": "6.13.5"}

ESLINT_RULES = {
    "mccabe": {"complexity": [0]},
    "cognitive": {"sonarjs/cognitive-complexity": [0]},
    "deep_blocks": {"max-depth": [3]},
    "long_functions": {"max-lines-per-function": [{"max": 30, "skipBlankLines": True, "skipComments": True}]},
    "long_parameter_lists": {"max-params": [4]},
    "nested_switches": {"sonarjs/no-nested-switch": []},
    "repeated_strings": {"sonarjs/no-duplicate-string": []},
    "duplicate_branches": {"sonarjs/no-duplicated-branches": [], "sonarjs/no-all-duplicated-branches": []},
    "identical_functions": {"sonarjs/no-identical-functions": []},
    "magic_numbers": {"no-magic-numbers": [{"ignore": [0, 1, -1], "ignoreArrayIndexes": True}]},
    "collapsible_ifs": {"sonarjs/no-collapsible-if": []},
    "redundant_jumps": {"sonarjs/no-redundant-jump": []},
    "redundant_booleans": {"sonarjs/no-redundant-boolean": []},
    "useless_catches": {"sonarjs/no-useless-catch": []},
    "returned_variables": {"sonarjs/prefer-immediate-return": []},
    "branching_boolean_returns": {"sonarjs/prefer-single-boolean-return": []},
    "gratuitous_conditions": {"sonarjs/no-gratuitous-expressions": []},
    "unused_collections": {"sonarjs/no-unused-collection": []},
    "unreachable_code": {"no-unreachable": []},
}
LINT = """
const {Linter} = require("eslint");
const {rules, sources} = JSON.parse(require("fs").readFileSync(0, "utf8"));
const config = {
  files: ["**/*.ts"], rules, linterOptions: {noInlineConfig: true},
  languageOptions: {parser: require("@typescript-eslint/parser")},
  plugins: {sonarjs: require("eslint-plugin-sonarjs")},
};
console.log(JSON.stringify(sources.map(text => new Linter().verify(text, config, "sample.ts"))));
"""


@dataclass
class Agreement:
    """Counts of scores or findings, by measure."""

    ours: Counter[str] = field(default_factory=Counter)
    theirs: Counter[str] = field(default_factory=Counter)
    both: Counter[str] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)
    files: int = 0
    unparsed: list[str] = field(default_factory=list)

    def root(self, name: str, text: str) -> Node | None:
        self.files += 1
        if not (root := parse(name, text)).broken:
            return root
        self.unparsed.append(name)
        return None

    def compare(self, measure: str, name: str, ours: Iterable[object], theirs: Iterable[object]) -> None:
        mine, others = Counter(ours), Counter(theirs)
        self.ours[measure] += mine.total()
        self.theirs[measure] += others.total()
        self.both[measure] += (mine & others).total()
        if mine != others:
            self.differences.append(f"{measure} {name}: ours {list(mine - others)}, theirs {list(others - mine)}")


def compare_python(sources: dict[str, str]) -> Agreement:
    agreement = Agreement()
    for name, text in sources.items():
        if root := agreement.root(name, text):
            definitions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, _DEFINITIONS))
            radon = [(node.name, cc_visit_ast(node)[0].complexity) for node in definitions]
            agreement.compare("mccabe", name, [(f["name"].token, mccabe(f)) for f in root.functions()], radon)
            scored = code_complexity(text, no_ignore=True, with_plans=False).functions
            theirs = [(function.name.rpartition("::")[2], function.complexity) for function in scored]
            ours = [(function["name"].token, score) for function, score in cognitive_scores(root).items()]
            agreement.compare("cognitive", name, ours, theirs)
    return agreement


_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def compare_typescript(sources: dict[str, str], tools: Path) -> Agreement:
    """Within each file, scores are matched by value and smells by number."""
    agreement = Agreement()
    rules = {rule: ["error", *options] for group in ESLINT_RULES.values() for rule, options in group.items()}
    job = json.dumps({"rules": rules, "sources": list(sources.values())})
    linted = subprocess.run(["node", "-e", LINT], input=job, cwd=tools, text=True, stdout=subprocess.PIPE, check=True)
    for (name, text), messages in zip(sources.items(), json.loads(linted.stdout), strict=True):
        if root := agreement.root(name, text):
            found = {
                measure: [message["message"] for message in messages if message["ruleId"] in group]
                for measure, group in ESLINT_RULES.items()
            }
            # ESLint also scores class field initialisers and static blocks, which are not functions.
            paths = _numbers_after("complexity of ", (text for text in found["mccabe"] if not text.startswith("Class")))
            agreement.compare("mccabe", name, map(mccabe, root.functions()), paths)
            scores = filter(None, cognitive_scores(root).values())
            agreement.compare("cognitive", name, scores, _numbers_after("Complexity from ", found["cognitive"]))
            for smell, rule in (item for rules in SMELLS.values() for item in rules.items() if item[0] in found):
                agreement.compare(smell, name, (smell for _ in rule(root)), (smell for _ in found[smell]))
    return agreement


def _numbers_after(words: str, messages: Iterable[str]) -> Iterator[int]:
    return (int(message.partition(words)[2].split()[0].rstrip(".")) for message in messages)


def install(folder: Path, packages: list[str]) -> None:
    options = ["--prefix", str(folder), "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--silent"]
    subprocess.run(["npm", "install", *options, *packages], check=True)


def report(title: str, agreement: Agreement) -> None:
    print(f"\n{title}: {agreement.files} files, {len(agreement.unparsed)} not parsed")
    print(f"{'':28}{'ours':>8}{'theirs':>8}{'agree':>8}")
    for measure in agreement.ours:
        print(f"{measure:28}{agreement.ours[measure]:8}{agreement.theirs[measure]:8}{agreement.both[measure]:8}")
    if "--show" in sys.argv:
        print(*agreement.unparsed, *sorted(agreement.differences), sep="\n")


def _texts(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in sorted(paths)}


def main() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    modules = [path for pattern in ("*.py", "asyncio/*.py", "email/*.py") for path in library.glob(pattern)]
    report(f"Python {sys.version.split()[0]}", compare_python(_texts(library, modules)))
    with tempfile.TemporaryDirectory() as scratch:
        install(Path(scratch), [*LINTERS, *(f"{name}@{version}" for name, version in CORPUS.items())])
        packages = Path(scratch) / "node_modules"
        files = [path for name in CORPUS for path in (packages / name / "src").rglob("*.ts")]
        report(", ".join(CORPUS), compare_typescript(_texts(packages, files), Path(scratch)))


if __name__ == "__main__":
    main()
