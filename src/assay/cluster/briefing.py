"""What a worker is told first, and the lab that it makes of that. It holds keys, so it is never written down."""

import os
import sys
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Self

from assay.cluster.fence import FencedDatabase
from assay.config import Project, Settings
from assay.engine.lab import Lab, Session
from assay.llm.models import Catalog
from assay.llm.providers.settings import variables_for_workers


@dataclass(frozen=True)
class Briefing:
    cap: Decimal | None
    concurrency: int | None
    current_folder: str
    import_folders: list[str]
    settings: Settings = field(repr=False)
    database_url: str = field(repr=False)
    variables: dict[str, str | None] = field(repr=False)
    """The command's value counts even where it has none, or a worker could use another key."""

    @classmethod
    def of(cls, session: Session) -> Self:
        project = session.lab.project
        return cls(
            session.budget.cap,
            session.throttles.concurrency,
            next(iter(_within(project.root, ["."])), "."),
            _within(project.root, sys.path),
            project.settings,
            session.lab.database_url,
            variables_for_workers(project),
        )

    def move_into(self, root: Path) -> None:
        """So that relative paths and imports mean what they did for the command."""
        (root / self.current_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(root / self.current_folder)
        sys.path[:0] = [str(root / folder) for folder in self.import_folders]


class WorkersLab(Lab):
    def __init__(self, briefing: Briefing, root: Path, owner_id: str) -> None:
        variables = {name: value for name, value in {**os.environ, **briefing.variables}.items() if value}
        self.project = Project(root, briefing.settings, variables)
        self.catalog = Catalog(self.project)
        self.database_url = briefing.database_url
        self.database = FencedDatabase(self.database_url, root, owner_id)


def _within(root: Path, folders: list[str]) -> list[str]:
    paths = (Path(folder).resolve() for folder in folders)
    return [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]
