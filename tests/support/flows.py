"""Small workflows for testing the engine."""

from assay import Job, Model, Prompt, Request, Workflow

ECHO = Prompt("{{ text }}", words=10)


class Ask(Workflow[str, str]):
    model: Model

    async def execute(self, run, text):
        return await run.ask("ask", self.model, ECHO, text=text)


class Chain(Workflow[str, str]):
    """Each step is given the reply of the one before."""

    model: Model
    length: int = 3

    async def execute(self, run, text):
        for number in range(1, self.length + 1):
            text = await run.ask(f"step-{number}", self.model, ECHO, text=text)
        return text


async def run_all(lab, workflow, inputs, *, retry_failed=False, **options):
    return await lab.execute(lab.plan([Job(workflow, one) for one in inputs], retry_failed=retry_failed), **options)


async def send(lab, model, request: Request):
    """One request through the engine: its run's trace."""

    class Send(Workflow[str, None]):
        model: Model

        async def execute(self, run, _):
            await run.send("send", self.model, request)

    result = await run_all(lab, Send(model=model), [""])
    return lab.trace((result.runs + result.skipped)[0].id)
