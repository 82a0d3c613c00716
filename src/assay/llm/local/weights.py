"""Finding the weights that a `local/…` name means, and fetching them on first use.

A repository is pinned to the commit that it had when first named on this machine. Its identity is
then known without a download, and cannot drift between two commands.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from assay import config
from assay.errors import AssayError, UsageError
from assay.files import write_text
from assay.hashing import digest

HOW_TO_INSTALL = "The embedded model needs the `local` extra. In assay's folder, run `pip install '.[local]'`."
DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_CONTEXT = 8192

_SAFETENSORS = ("config.json", "tokenizer.json", "model.safetensors")
_PREFERRED_QUANTISATIONS = ("q4_k_m", "q8_0")


@dataclass(frozen=True)
class Weights:
    """A model's GGUF file, and where to download it if it is not there yet."""

    identity: str
    path: Path
    repository: str | None = None
    revision: str | None = None
    files: tuple[str, ...] = ()

    @property
    def tiny(self) -> bool:
        """Whether it is SmolLM2, which keeps to a format only when a grammar holds it there."""
        return self.files == _SAFETENSORS


def is_installed() -> bool:
    return all(find_spec(module) for module in ("xllamacpp", "gguf", "huggingface_hub"))


def cache_folder() -> Path:
    return config.cache_folder() / "models"


def find(source: str, project_root: Path) -> Weights:
    """`source` is a GGUF file, `owner/repository`, or `owner/repository/file.gguf`."""
    if not is_installed():
        raise UsageError(HOW_TO_INSTALL)
    for path in (Path(source).expanduser(), project_root / source):
        if path.is_file():
            return Weights(_file_hash(path), path.resolve())
    named = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:/(.+\.gguf))?", source)
    if named is None:
        raise UsageError(f"There is no file {source}, and it does not name a Hugging Face repository.")
    repository, wanted = named.groups()
    revision, available = _pin(repository)
    files = _choose_files(repository, available, wanted)
    template = Path(__file__).with_name("chatml.jinja").read_text(encoding="utf-8") if files == _SAFETENSORS else ""
    identity = digest(repository, revision, files, template)
    return Weights(identity, _folder_of(repository) / f"{identity[:12]}.gguf", repository, revision, files)


def fetch(weights: Weights) -> None:
    """Download, with a progress bar, and convert if need be. Safe to interrupt or to run twice at once."""
    if weights.repository is None or weights.path.exists():
        return
    from filelock import FileLock
    from huggingface_hub import hf_hub_download

    with FileLock(weights.path.with_suffix(".lock")), TemporaryDirectory(dir=weights.path.parent) as scratch:
        if weights.path.exists():
            return
        with _hub_errors(weights.repository):
            downloaded = [
                Path(hf_hub_download(weights.repository, name, revision=weights.revision, local_dir=scratch))
                for name in weights.files
            ]
        if weights.tiny:
            from assay.llm.local.convert import convert

            downloaded = [Path(scratch, "model.gguf")]
            convert(Path(scratch), downloaded[0])
        downloaded[0].replace(weights.path)


def _folder_of(repository: str) -> Path:
    return cache_folder() / repository.replace("/", "--")


def _pin(repository: str) -> tuple[str, list[str]]:
    pin = _folder_of(repository) / "pin.json"
    if not pin.exists():
        from huggingface_hub import model_info

        with _hub_errors(repository):
            info = model_info(repository)
        write_text(pin, json.dumps([info.sha, [file.rfilename for file in info.siblings or []]]))
    revision, files = json.loads(pin.read_bytes())
    return revision, files


def _choose_files(repository: str, available: list[str], wanted: str | None) -> tuple[str, ...]:
    whole = [name for name in available if name.endswith(".gguf") and not re.search(r"-of-\d|mmproj", name)]
    if wanted in whole:
        return (wanted,)
    if wanted is None:
        preferred = [name for kind in _PREFERRED_QUANTISATIONS for name in whole if kind in name.lower()]
        if preferred or len(whole) == 1:
            return ((preferred or whole)[0],)
        if "smollm2" in repository.lower() and set(_SAFETENSORS) <= set(available):
            return _SAFETENSORS
    if not whole:
        raise UsageError(f"{repository} has no single-file GGUF. Name a repository that has.")
    raise UsageError(f"Name one file, as local/{repository}/<file>. It has: {', '.join(whole)}.")


def _file_hash(path: Path) -> str:
    """Remembered by size and date, because the file can be many gigabytes."""
    status = path.stat()
    note = cache_folder() / "hashes" / digest(str(path.resolve()), status.st_size, status.st_mtime_ns)
    if not note.exists():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path} is not a GGUF file.")
            write_text(note, hashlib.file_digest(file, "sha256").hexdigest()[:32])
    return note.read_text(encoding="utf-8")


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and OSError.
        reason = str(error).strip().partition("\n")[0]
        raise AssayError(f"Cannot fetch {repository} from Hugging Face: {reason}") from error
