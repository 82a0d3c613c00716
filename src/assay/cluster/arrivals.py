"""Folders that one worker sends back. Each is put together out of sight, and then appears whole."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from assay.cluster.parcels import Piece, unpack
from assay.config import STATE_FOLDER
from assay.errors import AssayError


class Arrivals:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._staging: dict[str, Path] = {}

    def add(self, name: str, parcel: list[Piece]) -> None:
        with self._or_discard(name):
            unpack(parcel, self._staged(name))

    def complete(self, name: str, *, is_update: bool) -> Path | None:
        """An unrelated folder that had the name is kept. Returns where it now is."""
        place, kept = self._root / name, None
        with self._or_discard(name):
            staged = self._staged(name)
            if os.path.lexists(place) and not is_update:
                kept = self._root / STATE_FOLDER / "replaced" / f"{place.name}-{uuid.uuid4().hex[:6]}"
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(place, kept)
            earlier = place.rename(staged.with_name("earlier")) if os.path.lexists(place) else None
            try:
                staged.rename(place)
            except OSError:
                if earlier:
                    earlier.rename(place)
                raise
        self.discard(name)
        return kept

    def discard(self, name: str) -> None:
        if staging := self._staging.pop(name, None):
            shutil.rmtree(staging, ignore_errors=True)

    def discard_all(self) -> None:
        for name in list(self._staging):
            self.discard(name)

    def _staged(self, name: str) -> Path:
        """Beside its place, as a rename cannot cross disks, and a level down, where no reader of runs looks."""
        if name not in self._staging:
            parent = (self._root / name).parent
            parent.mkdir(parents=True, exist_ok=True)
            self._staging[name] = Path(tempfile.mkdtemp(prefix=".arriving-", dir=parent))
            (self._staging[name] / "folder").mkdir()
        return self._staging[name] / "folder"

    @contextmanager
    def _or_discard(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard(name)
            raise AssayError(f"Cannot bring {name} back from its worker: {error.strerror or error}.") from error
