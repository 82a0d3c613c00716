"""The knobs that every research workflow has, and where their values come from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from assay import limits
from assay.config import CONFIG_FILE, Project, Strategy
from assay.engine.workflows.workflow import Forecast
from assay.llm.messages import Json
from assay.llm.models import Model
from assay.validation import explained

WebSearch = Literal["off", "hosted", "searxng"]

_WORDS_READ_PER_TURN = 4_500
_WORDS_WRITTEN_PER_TURN = 500

BudgetUnits = Annotated[PositiveInt, Field(le=limits.RESEARCH_BUDGET)]


class ResearchKnobs(Strategy):
    model: Model
    budget: BudgetUnits = 10
    smoke_test: bool = False
    """One round for each call, and two turns for each round."""

    @property
    def researcher(self) -> Model:
        return self.model

    def research_forecast(self, words_in_scope: int = 0, words_of_sources: int = 0) -> list[Forecast]:
        """A rough forecast: two turns for each unit, and a plan for every three units.

        The sources count once a unit, as most calls end in their first turn and planners see only their openings.
        """
        turn = Forecast(self.researcher, _WORDS_READ_PER_TURN + words_in_scope, _WORDS_WRITTEN_PER_TURN)
        with_sources = replace(turn, words_in=turn.words_in + words_of_sources, reads_snapshot=True)
        return [with_sources] * self.budget + [turn] * (self.budget + self.budget // 3)


def inherited(project: Project) -> dict[str, Any]:
    """The settings that apply unless a command gives its own: those of the environment, or else of assay.toml."""
    return {name: value for name, (value, _) in _configured(project).items()}


def provenance(project: Project, knobs: Strategy) -> Json:
    """Each setting's value and where it came from, to keep with the run."""
    configured = _configured(project)
    found = {}
    for name in Strategy.model_fields:
        value = getattr(knobs, name)
        expected, place = configured.get(name, (type(knobs).model_fields[name].default, "default"))
        found[name] = {"value": value, "from": place if value == expected else "argument"}
    return found


def _configured(project: Project) -> Mapping[str, tuple[Any, str]]:
    in_file = project.settings.research
    found = {}
    for name in Strategy.model_fields:
        if given := project.variable(name.upper()):
            with explained(f"The variable {name.upper()}"):
                given = given if name == "judgement_reader" else given.lower()
                found[name] = getattr(Strategy.model_validate({name: given}), name), "environment"
        elif name in in_file.model_fields_set:
            found[name] = getattr(in_file, name), CONFIG_FILE
    return found
