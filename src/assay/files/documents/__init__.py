"""Reads articles from Markdown, text, HTML, Word, PDF and feeds, on disk or on the web. Start at `sources`."""
