"""What a kata run cost. Tokens that were used are never free for want of a price."""

from assay.config import Project
from assay.errors import AssayError
from assay.study.katas.metrics import Metrics
from assay.study.models import is_model, model_named

_KINDS = {"input": "uncached", "output": "output", "cache_read": "cache_read", "cache_write": "cache_write"}


def run_cost(run: Metrics, project: Project) -> object:
    """The recorded cost, or else its `tokens` at the model's price. A bare total cannot be priced."""
    if (recorded := run.measured.get("cost_usd")) is not None:
        return recorded
    tokens = {field: count for kind, field in _KINDS.items() if isinstance(count := run.at(f"tokens.{kind}"), int)}
    name = run.identity.model
    if not (any(tokens.values()) and (name in project.settings.study.models or is_model(project, name))):
        return None
    from assay.llm.messages import Usage
    from assay.llm.models import Catalog

    try:
        price = Catalog(project).resolve(model_named(project, name)).price
    except AssayError:  # A run outlives its model's file and settings.
        return None
    return float(price.cost_of_many(Usage(**tokens))) if price else None
