"""Finds the documents in a file, folder, URL or feed, and reads each with the reader for its format."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from assay import limits
from assay.errors import UsageError
from assay.files.documents.document import FORMATS, Document, Unreadable, check_limit
from assay.files.documents.fetching import fetch
from assay.files.documents.html import read_fragment, read_page
from assay.files.documents.pdf import read_pdf
from assay.files.documents.text import read_markdown, read_plain
from assay.files.documents.trimming import trim
from assay.files.documents.word import read_word
from assay.files.text import decode, read_bytes, visible_files

_KINDS = {
    **dict.fromkeys((".md", ".markdown", "text/markdown"), "markdown"),
    **dict.fromkeys((".txt", ".text", "text/plain"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml", "text/html", "application/xhtml+xml"), "html"),
    **dict.fromkeys((".pdf", "application/pdf"), "pdf"),
    **dict.fromkeys((".docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"), "word"),
}
_FILE_CLOCK_SECONDS = 0.02
_FEED = re.compile(rb"<(rss|feed|rdf:RDF)[\s>]")
_DECLARED_ENCODING = re.compile(rb"""(?:charset|encoding)=["']?([\w-]+)""", re.IGNORECASE)
_TEASER = re.compile(
    r"(read more|continue reading|keep reading|\[(…|&#8230;|&hellip;|\.\.\.)\])(\W|&\S+;|</\w+>)*$", re.IGNORECASE
)


@dataclass(frozen=True)
class UnreadDocument:
    """One document, not yet read, so that one that cannot be does not stop the rest."""

    name: str
    origin: str
    read: Callable[[], Document]
    path: Path | None = None

    def is_unchanged_since(self, moment: datetime) -> bool:
        """True only of a file that has not been written, copied or moved since then."""
        return self.path is not None and self.path.stat().st_ctime + _FILE_CLOCK_SECONDS < moment.timestamp()


@dataclass(frozen=True)
class DocumentSource:
    """The documents at one location."""

    items: list[UnreadDocument]
    feed: str | None = None
    passed_over: list[str] = field(default_factory=list)
    """Files in a folder that are of no kind that we read."""


@dataclass(frozen=True)
class _Content:
    origin: str
    data: bytes
    kind: str | None
    encoding: str | None = None


def open_source(location: str | Path) -> DocumentSource:
    path = None if _is_url(str(location)) else Path(location).expanduser()
    if path and path.is_dir():
        return _folder(path)
    content, name = (_file(path), path.stem) if path else (_fetch(str(location)), _name_in(str(location)))
    if content.kind != "markdown" and _is_feed(content.data):
        return DocumentSource(list(_entries(content)), feed=content.origin)
    return DocumentSource([UnreadDocument(name, content.origin, partial(_read, content), path)])


def read_url(url: str, *, public_only: bool) -> Document:
    """The one page at `url`. Nothing that it links to is fetched."""
    document = _read(_fetch(url, public_only=public_only))
    document.refuse_if_garbled(url)
    return document


def _folder(folder: Path) -> DocumentSource:
    files = visible_files(folder)
    items = [
        UnreadDocument(p.stem, str(p.resolve()), partial(_read_file, p), p) for p in files if p.suffix.lower() in _KINDS
    ]
    if not items:
        raise UsageError(f"{folder} holds no {FORMATS} files.")
    return DocumentSource(items, passed_over=[str(path) for path in files if path.suffix.lower() not in _KINDS])


def _file(path: Path) -> _Content:
    return _Content(str(path.resolve()), read_bytes(path), _KINDS.get(path.suffix.lower() or ".txt"))


def _read_file(path: Path) -> Document:
    return _read(_file(path))


def _read(content: _Content) -> Document:
    with _named(content.origin):
        if content.kind is None:
            raise Unreadable(f"is not {FORMATS}, nor a feed")
        if content.kind in {"pdf", "word"}:
            return trim((read_pdf if content.kind == "pdf" else read_word)(content.data))
        if content.kind == "html":
            declared = _DECLARED_ENCODING.search(content.data[:2048])
            encoding = content.encoding or (declared[1].decode() if declared else None)
            return trim(read_page(decode(content.data, content.origin, encoding)))
        text = decode(content.data, content.origin, content.encoding)
        check_limit(len(text), limits.DOCUMENT_CHARACTERS, "is longer than the limit of {limit} characters")
        check_limit(text.count("\n"), limits.DOCUMENT_LINES, "has more lines than the limit of {limit}")
        return trim((read_markdown if content.kind == "markdown" else read_plain)(text, content.origin))


@contextmanager
def _named(origin: str) -> Iterator[None]:
    """Puts the document's name before the reason why it cannot be read."""
    try:
        yield
    except Unreadable as reason:
        raise UsageError(f"{origin} {reason}.") from reason
    except RecursionError:
        raise UsageError(f"{origin} is nested too deeply to read.") from None


def _is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def _is_feed(data: bytes) -> bool:
    first_element = re.search(rb"<[A-Za-z]", data[:4096].replace(b"\0", b""))
    return bool(first_element and _FEED.match(first_element.string, first_element.start()))


def _name_in(url: str) -> str:
    address = urlsplit(url)
    path = PurePosixPath(unquote(address.path))
    path = path.parent if path.stem == "index" else path
    name = path.stem if path.suffix.lower() in {*_KINDS, ".php"} else path.name
    # Some sites tell posts apart only by a query such as `?p=12`.
    post = re.search(r"(?:^|&)((?:p|id|page_id)=\w+)", address.query)
    return " ".join(filter(None, [name, post and post[1]])) or address.hostname or url


def _fetch(url: str, *, public_only: bool = False) -> _Content:
    fetched = fetch(url, public_only=public_only)
    by_type = _KINDS.get(fetched.media_type)
    by_suffix = _KINDS.get(PurePosixPath(urlsplit(url).path).suffix.lower())
    kind = by_type if by_type in {"html", "markdown", "pdf", "word"} else by_suffix or by_type
    return _Content(fetched.url, fetched.data, kind, fetched.encoding)


def _entries(feed: _Content) -> Iterator[UnreadDocument]:
    import feedparser

    if len(re.findall(rb"<(?:item|entry)[\s/>]", feed.data.replace(b"\0", b""))) > limits.FEED_ENTRIES:
        raise UsageError(f"The feed {feed.origin} has more entries than the limit of {limits.FEED_ENTRIES:,}.")
    headers = {"content-location": feed.origin} if _is_url(feed.origin) else {}
    parsed = feedparser.parse(io.BytesIO(feed.data), sanitize_html=False, response_headers=headers)
    # Entries missing from a feed leave the active set, so one that was cut short must not be believed.
    whole = re.search(rb"</(rss|feed|rdf:RDF)>", feed.data.replace(b"\0", b""))
    if not (parsed.entries and whole):
        raise UsageError(f"The feed {feed.origin} {'is cut short' if parsed.entries else 'has no entries'}.")
    for entry in parsed.entries:
        link = entry.get("link", "")
        name = _name_in(link) if _is_url(link) else entry.get("title") or entry.get("id", "")
        origin = link or f"{feed.origin}#{name}"
        yield UnreadDocument(name, origin, _named(origin)(partial(_read_entry, entry)))


def _read_entry(entry: Any) -> Document:
    """The entry's full text if the feed has it, and otherwise its page: a summary is often only a teaser."""
    title, link = entry.get("title") or None, entry.get("link", "")
    if (full := entry.get("content")) and not (_is_url(link) and _TEASER.search(full[0].value)):
        is_html = "html" in full[0].type
        return trim(
            read_fragment(full[0].value, title) if is_html else replace(read_plain(full[0].value, link), title=title)
        )
    if not _is_url(link):
        return trim(read_fragment(entry.get("summary", ""), title))
    page = _read(_fetch(link))
    return replace(page, title=title or page.title)
