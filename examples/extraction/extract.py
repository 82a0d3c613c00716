from typing import Any

from pydantic import BaseModel, Field

from assay import Model, Prompt, Run, Score, Workflow


class Invoice(BaseModel):
    supplier: str
    total: float = Field(description="The final amount, after tax and any deposit.")
    currency: str = Field(description="Its three-letter code.")
    due: str | None = Field(description="As YYYY-MM-DD, or null if it is paid.")


READ = Prompt("Give the details of this invoice.\n\n{{ text }}", words=60).returning(Invoice)


class Extract(Workflow[str, dict[str, Any]]):
    model: Model

    async def execute(self, run: Run, text: str) -> dict[str, Any]:
        return (await run.ask("read", self.model, READ, text=text)).model_dump()


def fields_right(output: dict[str, Any], target: dict[str, Any], row: dict[str, Any]) -> Score:
    wrong = [name for name, value in target.items() if output[name] != value]
    return Score(1 - len(wrong) / len(target), f"wrong: {', '.join(wrong) or 'nothing'}")
