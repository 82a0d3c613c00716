"""An agent's events, a word each."""


def story_of(events):
    """`T2` adds two tests, `P` edits production code, and `3/1` is a run in which three pass and one fails."""
    return " ".join(filter(None, map(_word, events)))


def _word(event):
    match event.kind:
        case "edit" if event.role == "test":
            return f"T{'?' if event.tests_added is None else event.tests_added}"
        case "edit":
            return "P"
        case "test_run":
            return event.verdict if event.passed is None else f"{event.passed}/{event.failed}"
    return getattr(event, "name", None)
