"""The web pages and the JSON API. They parse, call and render, like the command line."""
