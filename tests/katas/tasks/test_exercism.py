"""Exercism's folders, in the real sandbox with each language's tools. The exercises are model-written."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from filelock import FileLock

from assay.config import cache_folder
from assay.katas.tasks.sources import read_task

from support.katas import CHECK, shell, solved

EXERCISE = "tasks/track/exercises/practice/twice"
CMAKE = """cmake_minimum_required(VERSION 3.5)
get_filename_component(exercise ${CMAKE_CURRENT_SOURCE_DIR} NAME)
project(${exercise} CXX)
add_executable(${exercise} ${exercise}_test.cpp)
if(EXERCISM_RUN_ALL_TESTS)
  add_custom_target(test_${exercise} ALL DEPENDS ${exercise} COMMAND ${exercise})
endif()
"""
# Each is a solution's path, its stub, its example, a test's path, its text, and any other files.
EXERCISES = {
    "python3": ("twice.py", "def twice(n): pass", "def twice(n): return 2 * n", "twice_test.py",
        "from twice import twice\ndef test_it(): assert twice(2) == 4", {}),
    "npm": ("twice.js", "exports.twice = () => 0;", "exports.twice = (n) => 2 * n;", "twice.spec.js",
        "const { test } = require('node:test');\n"
        "xtest('it', () => require('assert').equal(require('./twice').twice(2), 4));",
        {"package.json": '{"scripts": {"test": "node --test twice.spec.js"}}'}),
    "cargo": ("src/lib.rs", "pub fn twice(n: u8) -> u8 { n }", "pub fn twice(n: u8) -> u8 { 2 * n }", "tests/twice.rs",
        "#[test]\n#[ignore]\nfn it() { assert_eq!(twice::twice(2), 4); }",
        {"Cargo.toml": '[package]\nname = "twice"\nversion = "1.0.0"\nedition = "2021"'}),
    "go": ("twice.go", "package twice\nfunc Twice(n int) int { return n }",
        "package twice\nfunc Twice(n int) int { return 2 * n }", "twice_test.go",
        'package twice\nimport "testing"\nfunc TestIt(t *testing.T) { if Twice(2) != 4 { t.Fail() } }',
        {"go.mod": "module twice\n\ngo 1.18\n"}),
    "cmake": ("twice.h", "int twice(int n) { return n; }", "int twice(int n) { return 2 * n; }", "twice_test.cpp",
        '#include "twice.h"\nint main() { return twice(2) != 4; }', {"CMakeLists.txt": CMAKE}),
}  # fmt: skip


def write(project, solution, example, test, others):
    listed = {"solution": [*solution], "test": [*test], "example": [*example]}
    notes = {".docs/instructions.md": "Double it.", ".meta/config.json": json.dumps({"files": listed})}
    for name, content in (solution | example | test | others | notes).items():
        project.write(f"{EXERCISE}/{name}", content)
    return project.root / EXERCISE


@pytest.mark.agents
@pytest.mark.parametrize("program", EXERCISES)
def test_an_exercism_exercise_passes_with_its_example_alone(project, sandbox, unavailable, program):
    if not shutil.which(program):
        (pytest.skip if program == "cargo" else unavailable)(f"{program} is not installed")
    solution, stub, example, test, text, others = EXERCISES[program]
    write(project, {solution: stub}, {f".meta/example{Path(solution).suffix}": example}, {test: text}, others)
    assert solved(project.json(CHECK)) == {"reference": 1, "nothing": 0}


@pytest.mark.agents
def test_a_rust_example_gets_its_own_manifest(project, sandbox):
    if not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    _, stub, _, test, text, others = EXERCISES["cargo"]
    example = '#[cfg(feature = "on")]\npub fn twice(n: u8) -> u8 { 2 * n }'
    own = {".meta/Cargo-example.toml": others["Cargo.toml"] + "\n[features]\ndefault = ['on']\non = []"}
    write(project, {"src/lib.rs": stub} | others, {".meta/example.rs": example}, {test: text}, own)
    assert solved(project.json(CHECK)) == {"reference": 1, "nothing": 0}


def test_changes_to_a_rust_manifest_do_not_count(project):
    _, stub, example, test, text, manifest = EXERCISES["cargo"]
    task = read_task(write(project, {"src/lib.rs": stub} | manifest, {".meta/example.rs": example}, {test: text}, {}))
    assert task.protection.covers("Cargo.toml") and task.instruction.endswith("Change only these files: src/lib.rs.")


# The benchmark's build.gradle, but with the versions that Debian has, and from a repository on this machine.
BUILD = """plugins { id "java" }
repositories { maven { url "URL"; allowInsecureProtocol = true } }
dependencies {
    testImplementation "org.junit.jupiter:junit-jupiter:debian"
    testImplementation "org.assertj:assertj-core:debian"
}
test { useJUnitPlatform() }
"""
JAVA_TEST = """import static org.assertj.core.api.Assertions.assertThat;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Test;
public class TwiceTest {
    @Test public void zero() { assertThat(Twice.of(0)).isEqualTo(0); }
    @Disabled("Remove (this) to run test")
    @Test public void two() { assertThat(Twice.of(2)).isEqualTo(Given.FOUR); }
}
"""
DEBIANS_JARS = Path("/usr/share/maven-repo")


def write_java(project, gradle="8.7", url=""):
    example = {
        ".meta/src/reference/java/Twice.java": "class Twice { static int of(int n) { return Helper.TWO * n; } }",
        ".meta/src/reference/java/Helper.java": "class Helper { static int TWO = 2; }",
    }
    others = {
        "build.gradle": BUILD.replace("URL", url),
        "gradlew": "#!/bin/sh\necho This would download Gradle; exit 1",
        "gradle/wrapper/gradle-wrapper.properties": f"distributionUrl=distributions/gradle-{gradle}-bin.zip",
        "src/main/java/Given.java": "class Given { static int FOUR = 4; }",
    }
    stub = {"src/main/java/Twice.java": "class Twice { static int of(int n) { return n; } }"}
    return write(project, stub, example, {"src/test/java/TwiceTest.java": JAVA_TEST}, others)


@pytest.fixture
def gradle(unavailable, monkeypatch):
    """Gradle 8 on the PATH, outside /usr. Debian's is version 4, so it comes from conda-forge."""
    folder = cache_folder() / "tests" / "gradle-8.11.1"
    if not (shutil.which("javac") and (DEBIANS_JARS / "org/assertj").is_dir()):
        unavailable("default-jdk-headless, junit5 and libassertj-core-java are not all installed")
    if not shutil.which("micromamba"):
        unavailable("micromamba is not installed")
    with FileLock(f"{folder}.lock"):
        if not (folder / "bin/gradle").exists():
            create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--channel=conda-forge"]
            subprocess.run([*create, f"--prefix={folder}", "gradle=8.11.1"], check=True)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")


@pytest.fixture
def maven_repository():
    """Over HTTP, so that only the set-up command can reach it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=DEBIANS_JARS)) as served:
        threading.Thread(target=served.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


@pytest.mark.agents
def test_a_java_exercise_passes_with_its_example_and_builds_offline(project, server, sandbox, gradle, maven_repository):
    write_java(project, url=maven_repository)
    server.play(shell("./gradlew --quiet classes && find build src -name '*.class' -o -name '*.java'"), "I looked.")
    result = project.json(CHECK, "--agent", "builtin", "--model", "lab/small")
    assert solved(result) == {"reference": 1, "nothing": 0, "builtin:lab/small": 0}, result["caveats"]
    seen = server.requests[-1].body["messages"][-1]["content"]
    assert "Twice.class" in seen and "TwiceTest" not in seen and "Helper" not in seen
    _, nothing, agent = project.json("eval export tasks")
    assert "2 tests completed, 1 failed" in nothing["reasons"]["solved"] and agent["output"] == ""


@pytest.mark.agents
def test_another_major_version_of_gradle_is_refused_before_any_spend(project, server, sandbox, gradle):
    write_java(project, gradle="7.6")
    result = project.assay("eval run tasks --agent builtin --model lab/small --yes")
    assert (result.code, "needs Gradle 7," in " ".join(result.err.split()), server.requests) == (2, True, [])


def test_a_java_solution_may_add_classes_but_not_change_those_that_it_is_given(project):
    task = read_task(write_java(project))
    paths = ["src/main/java/New.java", "build.gradle", "gradlew", "src/test/java/Other.java"]
    assert list(filter(task.protection.covers, paths)) == paths[1:]
    assert list(task.hidden) == ["src/main/java/Given.java", "src/test/java/TwiceTest.java"]
    assert b"    \n    @Test public void two" in task.hidden["src/test/java/TwiceTest.java"]
