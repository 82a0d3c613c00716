"""Work that was paid for, and did the essay no good."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from assay.engine.journal.traces import Exchange
from assay.engine.workflows.tags import tagged
from assay.iterate.detectors.flags import Flag, Kind
from assay.iterate.specimens import CLOSER, Specimen, reply_text
from assay.iterate.wording import Phrases, end_of, likeness, phrases, sentences, start_of
from assay.llm.messages import Outcome
from assay.research.matching import quotes, words
from assay.text import count_words, counted
from assay.versus.writers.continuation import TAG

_ALIKE = 0.5
_LENGTH_TOLERANCE = 0.2  # Twice what writers are allowed.
_PHRASE_WORDS = 4
_PHRASES_IN_A_PASSAGE = 8
_FEWEST_OWN_TERMS = 3
_SHARE_OF_TERMS_IF_USED = 0.4
_TERMS_THAT_ARE_PLENTY = 8
_PASSAGE_WORDS = 60
_STEM_LETTERS = 6
_PAGE = re.compile(r"^\W*?\[([0-9a-f]{8})\]", re.MULTILINE)


@dataclass(frozen=True)
class _Edit:
    exchange: Exchange
    before: str
    after: str


def duplicate_critiques(specimen: Specimen) -> Iterator[Flag]:
    notes = [(one, tagged(reply_text(one), "critique") or reply_text(one)) for one in _complete(specimen, "critic")]
    flagged = set()
    for (first, said), (second, said_again) in combinations(notes, 2):
        same_round = first.step.rpartition("/")[0] == second.step.rpartition("/")[0]
        if same_round and second.id not in flagged and (share := likeness(said, said_again)) >= _ALIKE:
            flagged.add(second.id)
            problem = f"This critique shares {share:.0%} of its wording with {first.step}."
            yield Flag.on(second, Kind.DUPLICATE_CRITIQUES, problem, start_of(said_again), wasted=True)


def fruitless_edits(specimen: Specimen) -> Iterator[Flag]:
    edits = []
    for exchange in _complete(specimen, "editor"):
        before, after = tagged(specimen.request(exchange).text, "draft"), tagged(reply_text(exchange), TAG)
        if before and after:
            edits.append(_Edit(exchange, before, after))
    for number, edit in enumerate(edits):
        if words(edit.before) == words(edit.after):
            problem = "The edit changed nothing, so the round bought nothing."
            yield Flag.on(edit.exchange, Kind.IDLE_EDIT, problem, start_of(edit.after), wasted=True)
        elif flag := next(filter(None, (_undoing(earlier, edit) for earlier in reversed(edits[:number]))), None):
            yield flag


def length_miss(specimen: Specimen) -> Iterator[Flag]:
    text = specimen.trace.output
    if specimen.opening and isinstance(text, str) and specimen.steps:
        length, target = count_words(text), specimen.opening.target_words
        if abs(length - target) > _LENGTH_TOLERANCE * target:
            ending, newest_first = end_of(text), list(reversed(specimen.steps.values()))
            wrote_it = (
                one for one in newest_first if one.outcome is Outcome.COMPLETE and quotes(ending, reply_text(one))
            )
            problem = f"The text has {length:,} words, and its target is {target:,}."
            yield Flag.on(next(wrote_it, newest_first[0]), Kind.LENGTH_MISS, problem, ending)


def ignored_research(specimen: Specimen) -> Iterator[Flag]:
    """A page counts as used if the closer cites it, or takes up terms that only the research could have given it."""
    last_of_each = {one.step.partition(CLOSER)[0]: one for one in specimen.at(CLOSER)}
    for exchange in last_of_each.values():
        request, reply = specimen.request(exchange), reply_text(exchange)
        research = tagged("\n".join(message.text for message in request.messages), "research")
        if not research or request.top_logprobs or exchange.outcome is not Outcome.COMPLETE:
            continue
        known = _terms(request.text.replace(research, ""))
        _, *ids_and_texts = _PAGE.split(research)
        pages = dict(zip(ids_and_texts[::2], ids_and_texts[1::2], strict=True))
        new = {page: terms for page, text in pages.items() if len(terms := _terms(text) - known) >= _FEWEST_OWN_TERMS}
        cited = any(page in reply for page in pages)
        if new and not cited and not any(_takes_up(reply, terms) for terms in new.values()):
            problem = f"The closer was given {counted(len(pages), 'page')} of research, and used none."
            yield Flag.on(exchange, Kind.IGNORED_RESEARCH, problem, start_of(pages[next(iter(new))]))


def _undoing(earlier: _Edit, later: _Edit) -> Flag | None:
    first, edited, second, last = (
        phrases(text, _PHRASE_WORDS) for text in (earlier.before, earlier.after, later.before, later.after)
    )
    restored, added = (first - edited - second) & last, edited - first
    if len(restored) >= _PHRASES_IN_A_PASSAGE:
        problem = f"This edit puts back what {earlier.exchange.step} cut."
        return Flag.on(later.exchange, Kind.UNDONE_EDIT, problem, _sentence_with(restored, later.after))
    # Rewriting an addition is ordinary editing. Only going back to the text before it is not.
    withdrawn = (added & second) - last
    if len(withdrawn) >= max(_PHRASES_IN_A_PASSAGE, 0.75 * len(added)) and len(last - first) < len(second - first) / 2:
        problem = f"This edit takes out what {earlier.exchange.step} added."
        return Flag.on(later.exchange, Kind.UNDONE_EDIT, problem, _sentence_with(withdrawn, later.before))
    return None


def _takes_up(reply: str, terms: set[str]) -> bool:
    """Within one passage, since a whole essay on the same subject has most words somewhere."""
    written = reply.split()
    passages = (" ".join(written[at : at + _PASSAGE_WORDS]) for at in range(0, len(written), _PASSAGE_WORDS // 4))
    enough = min(max(2, _SHARE_OF_TERMS_IF_USED * len(terms)), _TERMS_THAT_ARE_PLENTY)
    return any(len(terms & _terms(passage)) >= enough for passage in passages)


def _sentence_with(wanted: Phrases, text: str) -> str:
    return start_of(max(sentences(text), key=lambda sentence: len(phrases(sentence, _PHRASE_WORDS) & wanted)))


def _complete(specimen: Specimen, stage: str) -> list[Exchange]:
    return [exchange for exchange in specimen.at(stage) if exchange.outcome is Outcome.COMPLETE]


def _terms(text: str) -> set[str]:
    """Longer words, cut short so that `measured` and `measurement` are one."""
    return {word[:_STEM_LETTERS] for word in words(text) if len(word) >= _STEM_LETTERS}
