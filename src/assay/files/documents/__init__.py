"""Markdown, text, HTML, Word, PDF and feeds, from disk or the web, read down to a title and the body's blocks."""
