"""Research on the embedded model and the real embeddings."""

import pytest

pytestmark = pytest.mark.model

SMALL = "local/HuggingFaceTB/SmolLM2-135M-Instruct@temperature=0"


@pytest.fixture(autouse=True)
def with_embeddings(project):
    project.write("assay.toml", "")


def test_a_question_over_a_real_essay_ends_with_a_judgement(project, shared_data):
    source = project.json("research ingest", shared_data / "essays" / "russell-on-induction.xhtml")["id"]
    question = project.json("research ask", "Can induction be justified by experience?")["id"]
    result = project.json(f"research orchestrate {question} --model {SMALL} --budget 4")
    assert 0 < result["budget"]["used"] <= 4
    assert project.json(f"research show {question}")["judgement"]["id"] == result["judgement_id"]
    exchanges = project.json(f"trace {result['runs'][0]['id']}")["exchanges"]
    assert all(source[:8] in str(one["request"]) for one in exchanges if one["step"].endswith("round-1/turn-1"))


def test_search_finds_a_page_that_shares_no_word_with_the_query(project):
    wanted = project.json("research ask", "Are automobiles dangerous to pedestrians?")["id"]
    project.json("research ask", "When was sourdough invented?")
    assert [page["id"] for page in project.json("research search", "car accidents")] == [wanted]
