"""Documents as source pages."""

from assay.files.documents.document import Document, as_markdown
from assay.hashing import digest
from assay.research.pages import Page
from assay.text import one_line, storable


def source_page(workspace: str, title: str, text: str, location: str) -> Page:
    """The same text is one source, wherever it was found. One with no text is known by its place."""
    page_id = digest(workspace, "source", storable(text) or location)
    return Page(page_id, "source", one_line(storable(title)), storable(text), location=storable(location))


def text_of(document: Document) -> str:
    """With its notes and references, which an essay is judged without but a source may be quoted from."""
    return as_markdown([*document.blocks, *document.back_matter]).strip()
