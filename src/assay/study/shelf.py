"""Finding a project's studies, and opening each with its task."""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from assay.config import CONFIG_FILE, Project
from assay.errors import UsageError, expand_id
from assay.study.frontmatter import declared_id, read_study
from assay.study.katas.folders import Experiments
from assay.study.katas.task import Katas
from assay.study.task import Task

if TYPE_CHECKING:
    from assay.engine.lab import Lab

_RESEARCH = "research"


class Shelf:
    """The database is opened only for a study whose runs are in it."""

    def __init__(self, project: Project, open_lab: Callable[[], "Lab"]) -> None:
        self._project = project
        self._open_lab = cache(open_lab)
        self._experiments = cache(Experiments)
        self._unreadable: list[str] = []

    @cached_property
    def folders(self) -> dict[Path, str]:
        """With each study's id. Those put away under a name that starts with _ come last."""
        research = self._root_above(self._project.root) / _RESEARCH
        ids = {}
        for readme in sorted(research.rglob("README.md"), key=lambda path: (self.is_put_away(path), path)):
            try:
                ids[readme.parent] = declared_id(readme)
            except UsageError as error:
                self._unreadable.append(str(error))
        return {folder: found for folder, found in ids.items() if found}

    def is_put_away(self, path: Path) -> bool:
        return any(part.startswith("_") for part in path.relative_to(self._root_above(self._project.root)).parts)

    def find(self, rq: str) -> list[Path]:
        """The folders that an id or a path names. The first is the one to use."""
        path = Path(rq).expanduser()
        folder = path.parent if path.name == "README.md" else path
        if (folder / "README.md").is_file():
            return [folder.resolve()]
        if "/" in rq:
            raise UsageError(f"There is no {folder / 'README.md'}.")
        try:
            if not self.folders:
                raise UsageError(f"There is no study: no README.md under {_RESEARCH}/ has frontmatter with an id.")
            return self.with_id(rq)
        except UsageError as error:
            raise UsageError(" ".join([str(error), *self._unreadable])) from error

    def with_id(self, study_id: str) -> list[Path]:
        wanted = expand_id("study", study_id, self.folders.values())
        return [folder for folder, found in self.folders.items() if found == wanted]

    def open(self, folder: Path) -> Task:
        study, root = read_study(folder), self._root_above(folder)
        if study.task == "katas":
            return Katas(study, self._project, self._experiments(root), self._open_lab)
        from assay.study.essays.completion import Completing
        from assay.study.essays.judging import Judging

        return (Completing if study.task == "completion" else Judging)(study, self._open_lab(), root)

    def _root_above(self, folder: Path) -> Path:
        """A lab that is older than assay has no settings file to mark it."""
        roots = (
            one for one in (folder, *folder.parents) if (one / CONFIG_FILE).is_file() or (one / _RESEARCH).is_dir()
        )
        return next(roots, self._project.root)
