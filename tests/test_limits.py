"""Past each limit comes a clear refusal, within a cap on memory and processor time."""

import io
import re
import threading
import zipfile
import zlib
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import docx
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject

from assay import limits
from assay.errors import UsageError
from assay.files.documents.fetching import fetch
from assay.files.documents.sources import open_source

from support.capped import CappedProcess

ADD = "versus add {}"
VARIANTS = "versus fan-out {} --workflow draft_and_edit --model lab/small"
GOLD = "versus calibrate --verdicts {}"
STUDY = "study validate research/rq"
README = "research/rq/README.md"
MEGABYTE = 10**6


@pytest.fixture(scope="module")
def process():
    with closing(CappedProcess()) as capped:
        yield capped


@pytest.fixture
def capped(process, project):
    return lambda command: process.run(project.root, command)


def laughs(levels=12):
    return "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, levels))


def study(factors, levels, replicates=1):
    lines = "".join(f"  f{n}: {list(range(levels))}\n" for n in range(factors))
    return f"---\nid: q\nquestion: Q\nfactors:\n{lines}controls:\noutcomes: [a]\nmin_replicates: {replicates}\n---\n"


def word_file(chunk, times, *, declared=None):
    blank, packed = io.BytesIO(), io.BytesIO()
    docx.Document().save(blank)
    with zipfile.ZipFile(blank) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        for name in set(source.namelist()) - {"word/document.xml"}:
            bomb.writestr(name, source.read(name))
        with bomb.open("word/document.xml", "w") as part:
            for _ in range(times):
                part.write(chunk)
        bomb.getinfo("word/document.xml").file_size = declared or len(chunk) * times
    return packed.getvalue()


def pdf(pages, content=b""):
    writer, stream = PdfWriter(), DecodedStreamObject()
    stream.set_data(content)
    packed = stream.flate_encode()
    for _ in range(pages):
        writer.add_blank_page(100, 100).replace_contents(packed.clone(writer, force_duplicate=True))
    writer.write(file := io.BytesIO())
    return file.getvalue()


def gzip_of_zeros(megabytes):
    """Blocks that start afresh can be repeated, so only one is compressed."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(MEGABYTE)) + packer.flush(zlib.Z_FULL_FLUSH)
    return b"\x1f\x8b\x08" + bytes(7) + block * megabytes


CASES = {
    "file size": (ADD, "a.md", lambda: b"a" * (limits.FILE_BYTES + 1), "limit of 20 MB"),
    "characters": (ADD, "a.md", lambda: "a " * 3 * MEGABYTE, "limit of 5,000,000 characters"),
    "lines": (ADD, "a.txt", lambda: "a\n" * MEGABYTE, "more lines than the limit"),
    "quotations": (ADD, "a.md", lambda: ">" * MEGABYTE + " a", "limit of 40 levels"),
    "elements": (ADD, "a.html", lambda: "<p>a" * 4 * MEGABYTE, "more elements than the limit"),
    "html nesting": (ADD, "a.html", lambda: "<div>" * 100_000 + "a", "limit of 200 levels"),
    "feed": (ADD, "a.xml", lambda: f"<rss>{'<item/>' * MEGABYTE}</rss>", "more entries than the limit"),
    "zip bomb": (ADD, "a.docx", lambda: word_file(b" " * MEGABYTE, 60), "unpacks to more than the limit of 50 MB"),
    "zip bomb that lies": (ADD, "a.docx", lambda: word_file(b" " * MEGABYTE, 800, declared=9), "not a readable Word"),
    "word tags": (ADD, "a.docx", lambda: word_file(b"<p/>" * MEGABYTE, 10), "more XML tags than the limit"),
    "pdf pages": (ADD, "a.pdf", lambda: pdf(limits.PDF_PAGES + 1), "more pages than the limit"),
    "pdf page": (ADD, "a.pdf", lambda: pdf(1, b"q Q " * 2 * MEGABYTE), "page 1 unpacks to more than the limit"),
    "pdf bomb": (ADD, "a.pdf", lambda: pdf(200, b"q Q " * MEGABYTE), "unpacks to more than the limit of 50 MB"),
    "aliases": (VARIANTS, "v.yaml", laughs, "line 6: the YAML is over the limit of 50,000 values"),
    "long aliases": (VARIANTS, "v.yaml", lambda: f"- &a {'x' * 10_000}\n" + "- *a\n" * 10_000, "5,000,000 characters"),
    "alias of itself": (VARIANTS, "v.yaml", lambda: "variants: &a [*a]", "recursive"),
    "aliases in an essay": (ADD, "a.md", lambda: f"---\n{laughs()}---\nText.", "limit of 50,000 values"),
    "yaml length": (VARIANTS, "v.yaml", lambda: "- a\n" * 4 * MEGABYTE, "limit of 5,000,000 characters"),
    "yaml nesting": (VARIANTS, "v.yaml", lambda: "[" * MEGABYTE, "limit of 100 levels"),
    "json nesting": (GOLD, "g.json", lambda: "[" * MEGABYTE, "limit of 100 levels"),
    "json just too deep": (GOLD, "g.json", lambda: "[" * 101 + "]" * 101, "limit of 100 levels"),
    "toml nesting": (ADD, "a.md", lambda: f"+++\na = {'[' * MEGABYTE}\n+++\n", "limit of 100 levels"),
    "toml dotted key": (ADD, "a.md", lambda: f"+++\n{'a.' * MEGABYTE}a = 1\n+++\n", "limit of 100 levels"),
    "rows": (GOLD, "g.csv", lambda: "judge,gold,winner_original,winner_swapped\n" + "j,1,1,1\n" * 2 * MEGABYTE, "rows"),
    "cells": (STUDY, README, lambda: study(12, 10), "make 1,000,000,000,000 cells, and the limit is 2,000"),
    "factors": (STUDY, README, lambda: study(2_000, 1), "factors are 2,000, and the limit is 100"),
    "replicates": (STUDY, README, lambda: study(1, 2, 1_001), "from 1 to 1,000"),
    "runs": (STUDY, README, lambda: study(3, 10, 1_000), "makes 1,000,000 runs in all, and the limit is 100,000"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("command", "name", "content", "refusal"), CASES.values(), ids=CASES)
def test_a_file_past_a_limit_is_refused_by_name(project, capped, command, name, content, refusal):
    path = project.write(name, content())
    code, printed = capped(command.format(name))
    path.unlink()
    assert (code, refusal in printed, name in printed) == (2, True, True), printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ("--replicates", "1,000"),
        ("--orch draft_and_edit --budget", "1000"),
        ("--orch draft_and_edit --workflow-arg n_critics=", "100"),
        ("--orch two_phase --budget", "100000"),
    ],
)
def test_an_absurd_amount_of_work_is_refused(project, capped, flags, limit):
    project.add_essays()
    code, printed = capped(f"versus complete --model lab/small --dry-run {flags}{' ' * ('=' not in flags)}{10**10}")
    assert (code, f"to {limit}" in printed) == (2, True), printed


SLOW_TO_READ_NAIVELY = {
    "comments.md": "---\n" + "# a\n" * 200 + "Text.",
    "thanks.md": "One.\n\nThanks to " + "for " * 100_000,
    "links.md": f"[a]: {'x' * 200_000}\n\n" + "[a] " * 5_000,
    "books.txt": "*** START OF x\n" * 50_000,
    "menus.html": "<article><p>" + "some words <nav>x</nav>" * 50_000,
    "headers.html": "<article>" + "<header><h2>a</h2></header><p>words</p>" * 5_000,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SLOW_TO_READ_NAIVELY)
def test_an_odd_file_within_the_limits_is_read_within_the_cap(project, capped, name):
    project.write(name, SLOW_TO_READ_NAIVELY[name])
    code, printed = capped(ADD.format(name))
    assert (code, len(project.json("versus essays"))) == (0, 1), printed


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        bomb = gzip_of_zeros(2_000)
        moves = {"/loop": "/loop", "/moved": "/essay"}
        self.send_response(302 if self.path in moves else 200)
        self.send_header("location", moves.get(self.path, ""))
        self.send_header("content-type", "text/plain")
        self.send_header("content-encoding", "identity" if self.path == "/essay" else "gzip")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"An essay." if self.path == "/essay" else bomb)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "code", "said"),
    [("bomb", 2, "larger than the limit of 20 MB"), ("loop", 2, "limit of 10 times"), ("moved", 0, "local__moved")],
)
def test_pages_and_redirects_whose_bodies_inflate_to_gigabytes(capped, site, path, code, said):
    result = capped(ADD.format(f"{site}/{path}"))
    assert (result[0], said in result[1]) == (code, True), result


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("FILE_BYTES", "a.md", lambda: "Text."),
        ("DOCUMENT_CHARACTERS", "a.md", lambda: "Text."),
        ("DOCUMENT_LINES", "a.txt", lambda: "a\nb\nc\n"),
        ("DOCUMENT_ELEMENTS", "a.html", lambda: "<p>a<p>b<p>c"),
        ("DOCUMENT_NESTING", "a.html", lambda: "<p>a"),
        ("FEED_ENTRIES", "a.xml", lambda: f"<rss>{'<item/>' * 3}</rss>"),
        ("UNPACKED_BYTES", "a.docx", lambda: word_file(b" ", 3)),
        ("WORD_TAGS", "a.docx", lambda: word_file(b"<p/>", 3)),
        ("PDF_PAGES", "a.pdf", lambda: pdf(3)),
        ("PDF_PAGE_BYTES", "a.pdf", lambda: pdf(1, b"q Q ")),
        ("YAML_VALUES", "a.md", lambda: "---\na: [1, 2]\n---\nText."),
    ],
)
def test_a_small_file_past_a_lowered_limit_is_refused_by_name(tmp_path, monkeypatch, limit, name, content):
    (tmp_path / name).write_bytes(data if isinstance(data := content(), bytes) else data.encode())
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(UsageError, match=f"{name}.* limit of"):
        open_source(tmp_path / name).items[0].read()


def test_a_page_that_takes_too_long(site, monkeypatch):
    monkeypatch.setattr(limits, "FETCH_SECONDS", 0)
    with pytest.raises(UsageError, match="took over 0 seconds"):
        fetch(f"{site}/essay")


def test_a_folder_of_too_many_files_though_hidden_ones_do_not_count(project, monkeypatch):
    monkeypatch.setattr(limits, "FILES_IN_A_FOLDER", 2)
    for name in ("a.md", "b.md", ".git/c.md", "~$a.docx"):
        project.write(f"essays/{name}", "Text.")
    assert [item.name for item in open_source("essays").items] == ["a", "b"]
    project.write("essays/deep/c.md", "Text.")
    with pytest.raises(UsageError, match="more files than the limit of 2"):
        open_source("essays")


def test_the_manual_states_every_limit_as_it_is():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^- `(\w+)`: ([\d,]+)( MB)?", page, re.MULTILINE)
    stated = {name: int(figure.replace(",", "")) * (MEGABYTE if unit else 1) for name, figure, unit in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
