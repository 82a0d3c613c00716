import numpy as np
import pytest
import research_context

from assay.research import embeddings


@pytest.mark.slow
def test_the_number_of_queries_does_not_grow_with_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "embed", lambda texts: np.ones((len(texts), embeddings.DIMENSIONS), np.float32))
    small, large = ({n for _, n in research_context.measure(tmp_path / str(size), size, 3)} for size in (50, 1500))
    assert small == large and max(small) > 0


def test_search_falls_back_to_words_if_the_model_cannot_be_had(bench, monkeypatch):
    def unavailable(texts):
        raise embeddings.EmbeddingsUnavailable("Cannot load it.")

    monkeypatch.setattr(embeddings, "embed", unavailable)
    settings = bench.project.root / "assay.toml"
    settings.write_text(settings.read_text().replace("embeddings = false", ""))
    result = bench.project.assay("research search maps")
    assert bench.id[:8] in result.out and "Searching by words alone" in result.err
    bench.ingest("# Maps\n\nAbout maps.")
    assert bench.project.assay(f"research orchestrate {bench.id} -m lab/small --budget 4").out.count("words alone") == 1
