from hypothesis import given
from hypothesis import strategies as st

from assay.research import context, report, review
from assay.research.context import ContextItem
from assay.research.graph import Graph, GraphChange, Link, Page
from assay.research.matching import size
from assay.research.orchestration.orchestrator import paths_from


def page(name, kind="question", **more):
    return Page(name, kind, f"Headline {name}", **more)


def graph(*things):
    """A change for each."""
    return Graph(GraphChange(pages=(one,)) if isinstance(one, Page) else GraphChange(links=(one,)) for one in things)


def ids(pages):
    return [one.id for one in pages]


def test_adding_to_a_graph_leaves_it_as_it_was():
    before = graph(page("q"), page("a"), Link("child_question", "q", "a"))
    after = before.plus(GraphChange((page("b"),), (Link("child_question", "q", "b"), Link("supersedes", "b", "a"))))
    assert (ids(before.below("q")), ids(after.below("q"))) == (["a"], ["b"])
    assert before.is_current("a") and not after.is_current("a")


def test_the_newest_judgement_stands_and_the_older_stays():
    judged = graph(page("q"), *(x for j in "12" for x in (page(j, "judgement"), Link("answers", j, "q"))))
    assert judged.judgement("q").id == judged.current("1").id == "2"
    assert "1" in judged.pages


def test_a_merged_question_hands_over_its_links_even_those_made_later():
    merged = graph(
        *map(page, ["root", "a", "twin", "deep"]),
        *(page(name, "claim") for name in ("early", "late")),
        page("j", "judgement"),
        Link("child_question", "root", "twin", impact=9),
        Link("child_question", "twin", "deep"),
        Link("consideration", "early", "twin"),
        Link("answers", "j", "twin"),
        Link("supersedes", "a", "twin"),
        Link("consideration", "late", "twin"),
    )
    assert ids(merged.subtree("root")) == ["root", "a", "early", "late", "deep"]
    assert (merged.judgement("a").id, merged.subquestions("root")[0].impact) == ("j", 9)


def test_the_path_of_most_impact_is_found_through_a_cycle():
    edges = [("r", "a", 10), ("r", "b", 2), ("a", "b", 5), ("b", "r", 10)]
    looped = graph(*map(page, "rab"), *(Link("child_question", *ends, impact=impact) for *ends, impact in edges))
    assert paths_from(looped, "r")["b"] == (0.5, ("r", "a", "b"))


KINDS = {"q": "question", "c": "claim", "j": "judgement"}
NAMES = [f"{kind}{n}" for kind in KINDS for n in range(3)]
ENDS = {"child_question": ("qc", "q"), "consideration": ("c", "qc"), "answers": ("j", "qc"), "depends_on": ("cj", "cj")}


@st.composite
def links(draw):
    kind = draw(st.sampled_from([*ENDS, "supersedes"]))
    ends = ENDS.get(kind) or [draw(st.sampled_from("qc"))] * 2
    return Link(kind, *(draw(st.sampled_from([name for name in NAMES if name[0] in end])) for end in ends))


@given(st.lists(links(), max_size=25))
def test_any_tangle_of_links_can_be_read(tangle):
    tangled = graph(*(page(name, KINDS[name[0]]) for name in NAMES), *tangle)
    root = tangled.current("q0")
    below = tangled.subtree(root.id)
    assert len(set(below)) == len(below) and all(tangled.is_current(one.id) for one in below)
    assert all(len(tangled.links_to(name, "answers")) <= 1 for name in NAMES)
    assert {one.page for one in tangled.tree(root)} >= set(below)
    text = report(tangled, root)
    assert tangled.judgement(root.id) or all(one.headline in text for one in below[1:] if one.type == "claim")
    assert all(1 <= spot.severity <= 5 for spot in review(tangled, root))


@given(st.integers(60, 6_000), st.lists(st.text("ab é語\n.", max_size=3_000), max_size=12))
def test_packed_pages_never_pass_their_room(room, texts):
    pages = [page(str(n), "source" if n % 3 else "claim", content=text) for n, text in enumerate(texts)]
    packed = context.pack(
        graph(*pages), [ContextItem(f"Part {n // 2}", one) for n, one in enumerate(pages)], room, "ab"
    )
    assert size(packed.text) <= room
    assert packed.shown == pages[: len(packed.shown)]
    assert ("did not fit" in packed.text) == (len(packed.shown) < len(pages))
