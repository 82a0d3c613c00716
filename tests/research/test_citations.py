import pytest

from assay.research import Page
from assay.research.citations import citation_links

SOURCE = Page("5" * 32, "source", "Field notes", "Walkers with sketch maps arrived ten minutes sooner.")


@pytest.mark.parametrize(
    "form",
    [
        '[{id}] by Smith et al. found "{words}"',
        "According to [{id}], the U.K. survey found “{words}”",
        "It's said that ‘{words}’ [{id}]",
        "It's said that '{words}' (source {id})",
        '[{id}, p. 3] says:\n"{words}"',
        "[{id}] says:\n\n> {words}\n\nSo there.",
        '[{id}] is the only study. It ends with "{words}".',
    ],
)
def test_a_quotation_is_checked_however_it_is_attributed(form):
    real, invented = (
        form.format(id=SOURCE.short_id, words=f"Walkers with sketch maps arrived {when}")
        for when in ("ten minutes sooner", "late")
    )
    claims = [Page("c", "claim", "So.", text) for text in (real, invented)]
    claims.append(Page("c", "claim", "So.", credence_reason=invented))
    links = [link for claim in claims for link in citation_links(claim, {SOURCE.short_id: SOURCE})]
    assert [link.quote_found for link in links] == [True, False, False]
