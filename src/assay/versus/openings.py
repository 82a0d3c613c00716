"""Cutting an essay into the opening that writers get and the original that is held out."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from assay.config import PrefixSettings, Project
from assay.errors import unknown_name
from assay.files.documents.document import as_markdown
from assay.hashing import digest
from assay.text import count_words
from assay.versus.essays import Essay

DEFAULT_LABEL = "default"

_BUILT_IN = {
    DEFAULT_LABEL: PrefixSettings(paragraphs=3, outline=True),
    "no_headers": PrefixSettings(paragraphs=1, outline=False),
}


class Opening(BaseModel):
    """All that a writer is given, and the same for every contestant. In a template it prints all of itself."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str
    text: str
    outline: tuple[str, ...] = ()
    """The headings of the rest, in Markdown."""
    target_words: int

    def __str__(self) -> str:
        parts = [f"<essay_opening>\n# {self.title}\n\n{self.text}\n</essay_opening>"]
        if self.outline:
            headings = "\n".join(self.outline)
            parts.append(
                f"The rest of the essay has these headings, in this order:\n\n<outline>\n{headings}\n</outline>"
            )
        parts.append(f"The rest of the essay should run to about {self.target_words} words, give or take a tenth.")
        return "\n\n".join(parts)


@dataclass(frozen=True)
class Cut:
    """An essay under one prefix label. This is for the lab's eyes: no workflow gets one."""

    essay_id: str
    label: str
    hash: str
    opening: Opening
    held_out: str
    baseline: str

    @property
    def work(self) -> tuple[str, str]:
        """Equal for one essay under two ids, which is still one piece of evidence."""
        return self.opening.text, self.held_out


def prefixes(project: Project) -> dict[str, PrefixSettings]:
    return _BUILT_IN | project.settings.versus.prefixes


def prefix_named(project: Project, label: str) -> PrefixSettings:
    known = prefixes(project)
    if label not in known:
        raise unknown_name("prefix label", label, known)
    return known[label]


def cut(essay: Essay, label: str, prefix: PrefixSettings) -> Cut | None:
    """None if the opening would be the whole essay."""
    paragraphs = [index for index, block in enumerate(essay.blocks) if not block.heading_level]
    if len(paragraphs) <= prefix.paragraphs:
        return None
    end = paragraphs[prefix.paragraphs - 1] + 1
    rest = essay.blocks[end:]
    held_out = as_markdown(rest)
    opening = Opening(
        title=essay.title,
        text=as_markdown(essay.blocks[:end]),
        outline=tuple(str(block) for block in rest if block.heading_level and prefix.outline),
        target_words=max(1, count_words(held_out)),
    )
    identity = digest(essay.id, essay.title, opening.text, opening.outline, held_out, essay.baseline)
    return Cut(essay.id, label, identity[:16], opening, held_out, essay.baseline)
