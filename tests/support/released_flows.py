"""Users' workflows that build on what release cfd2cdc offered. Their fingerprints are pinned: never edit them."""

import json
import re
from importlib.metadata import entry_points

from pydantic import BaseModel

import assay
from assay import BadReply, Malformed, Model, Prompt, PromptFile, Run, UsageError, Workflow, tagged, versus
from assay.testing import Answer
from assay.versus import BlindJudge, BlindPair, DraftAndEdit, Judge, Label, Opening, SingleShot, Verdict, final_label


class Notes(BaseModel):
    opening: Opening
    label: Label | None = None


def first_line(reply):
    if not (found := re.match(r".+", tagged(reply, "answer") or "")):
        raise Malformed("no answer")
    return json.dumps(found[0])


ASK = Prompt("{{ text }}", words=50).parsed(first_line)
NOTES = Prompt("{{ text }}").returning(Notes)


class Plain(Workflow[str, str]):
    model: Model
    system: PromptFile | None = None

    async def execute(self, run: Run, text: str) -> str:
        if not text:
            raise UsageError("no text")
        return await run.ask("ask", self.model, ASK.but(system=self.system), text=text)


class OnEssays(Workflow[Opening, str]):
    model: Model

    async def execute(self, run: Run, opening: Opening) -> str:
        notes = await run.ask("notes", self.model, NOTES, text=opening.text)
        return Answer(notes.opening.text).text + str(Opening) + str(assay.Outcome.COMPLETE)


class MoreCritics(DraftAndEdit):
    n_critics: int = 5

    async def execute(self, run, opening):
        try:
            return (await super().execute(run, opening)).strip()
        except BadReply:
            raise Malformed(Prompt("x").template) from None


class Louder(SingleShot):
    async def execute(self, run, opening):
        return (await super().execute(run, opening)).upper()


class BestOfTwo(Workflow[Opening, str]):
    model: Model

    async def execute(self, run, opening):
        if not isinstance(opening.text, str):
            raise Malformed(re.escape(Prompt("x").template))
        first = await run.child("first", versus.SingleShot(model=self.model), opening)
        second = await run.child("second", DraftAndEdit(model=self.model), opening)
        return first + second + str((BlindJudge, BlindPair, versus.ReflectiveJudge, BadReply))


class OwnJudge(Judge):
    async def judge(self, run, pair):
        return Verdict(label=final_label(await run.ask("judge", self.model, ASK, text=pair.first)))


class StricterJudge(BlindJudge):
    strictness: int = 2


def workflows():
    own = (Plain, OnEssays, MoreCritics, Louder, BestOfTwo, OwnJudge, StricterJudge)
    return {one.__name__: one for one in own} | {one.name: one.load() for one in entry_points(group="assay.workflows")}
