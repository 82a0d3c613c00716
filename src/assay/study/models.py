"""A lab's own names for models, from [study.models]."""

from typing import TYPE_CHECKING

from assay.config import Project, Sampling
from assay.validation import explained

if TYPE_CHECKING:
    from assay.llm.models import Model


def model_named(project: Project, name: str) -> "Model":
    """By the lab's name, or by any that other commands take."""
    from assay.llm.models import Model

    own = project.settings.study.models.get(name)
    with explained(f"The model {name}"):
        if own is None:
            return Model(name)
        return Model(own.model, **own.model_dump(include=set(Sampling.model_fields), exclude_none=True))


def is_model(project: Project, name: str) -> bool:
    """Whether the name has one of the forms that other commands take."""
    from assay.llm.providers.capabilities import CLAUDE_ALIASES
    from assay.services import maker_of

    bare = name.partition("@")[0]
    has_a_provider = "/" in bare or bare.startswith("claude-") or maker_of(bare) is not None
    return has_a_provider or bare in {"local", *CLAUDE_ALIASES, *project.settings.aliases}
