import pytest

from assay import Lab, research
from assay.views.research import tree_document

from support.researcher import calling, in_json, researcher, results_in, tools_of, turn_of


class Bench:
    """A project with one question. Work is done through the command line, and read back in process."""

    def __init__(self, project, server, lab):
        self.project, self.server, self.lab = project, server, lab
        self.id = research.Workspace(lab).ask("Do rough maps help walkers?").id

    def orchestrate(self, flags="", code=0):
        return self.project.json(f"research orchestrate {self.id} --model lab/small {flags}", code=code)

    def dispatch(self, call, flags="", on=None, code=0):
        return self.project.json(f"research dispatch {call} {on or self.id} --model lab/small {flags}", code=code)

    def show(self, run=None, on=None):
        workspace = research.Workspace(self.lab, run=run)
        return tree_document(workspace.graph(), workspace.page(on or self.id))

    def pages(self, kind):
        return [page for page in self.show()["pages"] if page["type"] == kind]

    def id_of(self, headline):
        return next(page["id"][:8] for page in self.show()["pages"] if page["headline"] == headline)

    def steps(self, result):
        return [one.step for one in self.lab.trace(result["runs"][0]["id"]).exchanges]

    def ingest(self, text, name="notes.md"):
        return research.Workspace(self.lab).ingest(self.project.write(name, text))[0].short_id

    def play(self, call, *turns, on=None, flags="", model="lab/small"):
        """One unstaged round, in which the model takes these turns. Gives what the tools said after each."""
        said = []

        def script(request):
            if not tools_of(request):
                return in_json(request, fruit=0) or "# Analysis\n\nIn prose, then. Nothing more."
            said.extend([results_in(request)] if turn_of(request) > 1 else [])
            turn = turns[turn_of(request) - 1] if turn_of(request) <= len(turns) else "Done."
            return calling(*turn) if isinstance(turn, list) else turn

        self.server.script = script
        self.last = self.project.json(
            f"research dispatch {call} {on or self.id} -m {model} --no-staged --fresh {flags}"
        )
        self.server.script = researcher
        return said


@pytest.fixture
def bench(project, server):
    server.script = researcher
    with Lab() as lab:
        yield Bench(project, server, lab)
