"""The form of an investigator's report. The descriptions are part of its prompt."""

from pydantic import BaseModel, Field

from assay.iterate.results import Classification


class PromptEdit(BaseModel):
    stage: str = Field(description="The stage whose instructions change.")
    remove: str = Field("", description="Exact words of those instructions to take out. Empty to add at the end.")
    add: str = Field("", description="The words to put in, written to the model that plays the stage.")


class KnobChange(BaseModel):
    name: str
    value: str


class Simulation(BaseModel):
    step: str = Field(description="The step that would read what the new stage writes.")
    instead_of: str = Field("", description="The tag of the blocks in that step's input that give way, if any.")
    text: str = Field(description="What that step would be given, in full, with its tags and a line to introduce it.")


class Finding(BaseModel):
    step: str = Field(description="The step that shows the problem.")
    quotation: str = Field(description="Three or more consecutive words of that step, copied exactly.")
    problem: str = Field(description="What is wrong, in one sentence.")
    fix: str = Field(description="What to change. For a new stage, a short design.")
    classification: Classification
    prompt_edit: PromptEdit | None = None
    knobs: list[KnobChange] = []
    simulation: Simulation | None = None
    impact: str = Field("", description="What should get better, and for a stage that needs code, how much code.")
    risk: str = Field("", description="What could get worse.")


class Report(BaseModel):
    findings: list[Finding] = Field(description="At most five, the most valuable first.")
    downstream_use: str = Field("", description="Whether what the earlier steps made was used by the later ones.")
    cost: str = Field("", description="Any step that cost much more than it gave.")
