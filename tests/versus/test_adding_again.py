"""An essay or a research source that an earlier reader stored stays as it is until its file is edited."""

import time
from dataclasses import replace

import pytest

from assay import Lab
from assay.files.documents.document import Block
from assay.research.workspace import Workspace, source_page
from assay.versus import essays

BODY = "".join(f"<p>Paragraph {n} makes a point, and then says enough about it to be prose.</p>" for n in "abcde")
PAGE = f"<title>Maps</title><article>{BODY}<ul><li><a href='/'>Another post</a></li></ul></article>"


def stored_as(project, name, content, reading):
    """Adds a file, and then stores what an earlier reader made of it."""
    project.write(name, content)
    project.json("versus add", name)
    time.sleep(0.03)  # Longer than a tick of the file system's clock.
    with Lab() as lab:
        [essay] = essays.all_essays(lab)
        with lab.database.transaction() as connection:
            essays.append(connection, replace(essay, blocks=reading(essay.blocks)))
    return project.json("versus essays", essay.id)["text"]


def with_related_posts(blocks):
    return (*blocks, Block("- Another post"))


@pytest.mark.parametrize(
    ("name", "content", "reading", "copied"),
    [
        ("a.html", PAGE, with_related_posts, False),
        ("a.html", PAGE, with_related_posts, True),
        ("a.html", PAGE, lambda blocks: blocks[:1], False),
        ("a.html", PAGE, lambda blocks: (Block(blocks[0].text, 2), Block(f"3. {blocks[1]}"), *blocks[2:]), True),
        ("a.txt", "Wczoraj poszedłem.".encode("utf-16"), lambda _: (Block("Wczoraj poszed³em."),), False),
        ("a.txt", "One is here.\nTwo is here.", lambda _: (Block("One is here. Two is here."),), False),
        ("a.md", "By May, it was done.\n\nWe left.", lambda blocks: blocks[1:], False),
    ],
    ids=[
        "it kept more",
        "it kept more and the file was copied",
        "it lost most",
        "it saw a heading and a list",
        "it took another code page",
        "it joined the paragraphs",
        "it took a sentence for a byline",
    ],
)
def test_the_same_file_keeps_its_stored_text(project, name, content, reading, copied):
    text = stored_as(project, name, content, reading)
    if copied:
        project.write(name, content)
    result = project.json("versus add", name)
    assert (result["unchanged"], "keeps its stored text" in result["warnings"][0]) == (["local__a"], True)
    assert project.json("versus essays local__a")["text"] == text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<ul>", "<p>One more paragraph.</p><ul>"),
        ("Paragraph c makes a point,", "Paragraph c makes a point;"),
        ("Paragraph c makes a point, ", "Paragraph c makes a point,</p><p>"),
        (BODY, BODY.rpartition("<p>")[0]),
        ("Maps", "Charts"),
    ],
    ids=["added", "punctuation", "split", "deleted", "title"],
)
def test_an_edit_is_taken(project, old, new):
    stored_as(project, "a.html", PAGE, with_related_posts)
    project.write("a.html", PAGE.replace(old, new))
    assert project.json("versus add a.html")["updated"] == ["local__a"]


def test_the_same_file_is_not_a_second_research_source(project):
    path = project.write("a.html", PAGE)
    with Lab() as lab:
        workspace = Workspace(lab, "default")
        [read] = workspace.read(path)
        stored = source_page("default", "Maps", f"{read.content}\n\n- Another post", read.location)
        workspace.keep([stored])
        assert [page.id for page in workspace.ingest(path)] == [stored.id]
        project.write("a.html", PAGE.replace("<ul>", "<p>One more paragraph.</p><ul>"))
        assert workspace.ingest(path)[0].content.endswith("One more paragraph.")
