"""Content hashes. Stored keys are made of these, so the encoding can never change."""

import hashlib
import json


def digest(*parts: object) -> str:
    """32 hex digits that depend on the JSON values of `parts`, and not on the order of their keys."""
    canonical = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]
