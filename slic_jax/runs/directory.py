"""The run directory: one folder for each piece of work, named by its fingerprint."""

import dataclasses
import importlib.metadata
import platform
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from slic_jax.errors import InputError, require
from slic_jax.files import Row, read_json, write_json, write_text
from slic_jax.progress import logger
from slic_jax.runs.fingerprint import describe, fingerprint
from slic_jax.settings import INCIDENTAL

#: The version of everything that is stored in a run directory.
FORMAT = 1

INDEX_FILE = "run.json"
CONFIG_FILE = "config.gin"
_STAGE_FILE = "stage.json"
_PACKAGES = ("slic-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "sentencepiece")


def read_versioned(path: Path) -> Row:
    """Reads a stored JSON file, unless a later release wrote it."""
    content = read_json(path)
    require(
        content.get("format") == FORMAT,
        f"{path} has format {content.get('format')}, and this release reads format {FORMAT}.",
    )
    return content


def write_versioned(path: Path, content: Row) -> None:
    """Writes a JSON file that says which format it has."""
    write_json(path, {"format": FORMAT} | content)


@dataclasses.dataclass(frozen=True)
class Folder:
    """A stage's folder. To later stages' fingerprints it is just its name.

    Attributes:
        relatives: Finished folders of the same work, done for a shorter or longer duration.
    """

    name: str
    root: Path = dataclasses.field(metadata=INCIDENTAL)
    relatives: tuple["Folder", ...] = dataclasses.field(default=(), metadata=INCIDENTAL)

    @property
    def path(self) -> Path:
        """Where the folder is."""
        return self.root / self.name

    @property
    def finished(self) -> bool:
        """Whether the stage ran to its end. Nothing writes to the folder after that."""
        return (self.path / _STAGE_FILE).exists()

    @property
    def manifest(self) -> Row:
        """A finished stage's settings, package versions and summary."""
        return read_versioned(self.path / _STAGE_FILE)


class RunDirectory:
    """Runs each stage that has not been run here with the same inputs.

    Args:
        path: The directory. It is made, and a write is tried, at once.
        config: The configuration's text, to keep with each stage.
        resources: Arguments for every stage that do not affect results, such as the mesh.
    """

    def __init__(self, path: str, config: str = "", **resources: object) -> None:
        require("://" not in path, f"The run directory {path} should be a local path.")
        self.root = Path(path).expanduser().resolve()
        self._config = config
        self._resources = resources
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()
        except OSError as error:
            raise InputError(f"Cannot write to {self.root}: {error.strerror}.") from None

    def stage(self, name: str, work: Callable[..., Row], **inputs: object) -> Folder:
        """The folder that `work(folder, **inputs, **resources)` fills.

        `work` returns a summary. It must be able to take up a folder that it left unfinished.
        """
        identity = [FORMAT, work.__name__, inputs]
        folder = Folder(f"{name}-{fingerprint(identity)}", self.root)
        if folder.finished:
            logger.info("%s: reusing %s", name, folder.name)
            return folder

        logger.info("%s: working in %s", name, folder.name)
        started = time.monotonic()
        family = fingerprint(identity, ignoring=("incidental", "duration"))
        others = [Folder(path.name, self.root) for path in sorted(self.root.glob(f"{name}-*"))]
        relatives = [one for one in others if one.finished and one.manifest["family"] == family]
        write_text(folder.path / CONFIG_FILE, [self._config])
        workplace = dataclasses.replace(folder, relatives=tuple(relatives))
        try:
            summary = work(workplace, **inputs, **self._resources)
        except InputError:
            if [path.name for path in folder.path.iterdir()] == [CONFIG_FILE]:
                shutil.rmtree(folder.path)  # Refused input leaves nothing behind.
            raise
        write_versioned(
            folder.path / _STAGE_FILE,
            {
                "summary": summary,
                "family": family,
                "inputs": describe(inputs),
                "versions": {"python": platform.python_version()}
                | {package: importlib.metadata.version(package) for package in _PACKAGES},
            },
        )
        logger.info("%s: done in %.0f s", name, time.monotonic() - started)
        return folder

    def record(self, folders: dict[str, Folder]) -> None:
        """Notes which folders make up the run, among all that are here."""
        write_text(self.root / CONFIG_FILE, [self._config])
        stages = {name: folder.name for name, folder in folders.items()}
        write_versioned(self.root / INDEX_FILE, {"stages": stages})


def recorded_stages(root: Path) -> dict[str, Folder]:
    """What `RunDirectory.record` last noted, if anything."""
    if not (root / INDEX_FILE).exists():
        return {}
    stages = read_versioned(root / INDEX_FILE)["stages"]
    return {name: Folder(folder, root) for name, folder in stages.items()}
