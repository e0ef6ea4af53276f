"""The run directory: one folder for each piece of work, named by its fingerprint."""

import dataclasses
import importlib.metadata
import platform
import time
from collections.abc import Callable

from slic_jax import hosts, preemption
from slic_jax.errors import InputError, require
from slic_jax.files import Row, read_json, write_json, write_text
from slic_jax.paths import AnyPath, children, remove_tree, resolved, to_path
from slic_jax.progress import logger
from slic_jax.runs.fingerprint import describe, fingerprint
from slic_jax.settings import INCIDENTAL

#: The version of everything that is stored in a run directory.
FORMAT = 1

INDEX_FILE = "run.json"
CONFIG_FILE = "config.gin"
_STAGE_FILE = "stage.json"
_PACKAGES = ("slic-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "sentencepiece")


def read_versioned(path: AnyPath) -> Row:
    """Reads a stored JSON file, unless a later release wrote it."""
    content = read_json(path)
    require(
        content.get("format") == FORMAT,
        f"{path} has format {content.get('format')}, and this release reads format {FORMAT}.",
    )
    return content


def write_versioned(path: AnyPath, content: Row) -> None:
    """Writes a JSON file that says which format it has."""
    write_json(path, {"format": FORMAT} | content)


@dataclasses.dataclass(frozen=True)
class Folder:
    """A stage's folder. To later stages' fingerprints it is just its name.

    Attributes:
        relatives: Finished folders of the same work, done for a shorter or longer duration.
    """

    name: str
    root: AnyPath = dataclasses.field(metadata=INCIDENTAL)
    relatives: tuple["Folder", ...] = dataclasses.field(default=(), metadata=INCIDENTAL)

    @property
    def path(self) -> AnyPath:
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
    """Runs each stage that has not been run here with the same inputs. All hosts use it alike.

    Args:
        path: The directory.
        config: The configuration's text, to keep with each stage.
        resources: Arguments for every stage that do not affect results, such as the mesh.
    """

    def __init__(self, path: str, config: str = "", **resources: object) -> None:
        self.root = resolved(to_path(path))
        self._config = config
        self._resources = resources

    def stage(self, name: str, work: Callable[..., Row], **inputs: object) -> Folder:
        """The folder that `work(folder, **inputs, **resources)` fills.

        `work` returns a summary. It must be able to take up a folder that it left unfinished.
        """
        preemption.stop_if_asked()
        identity = [FORMAT, work.__name__, inputs]
        folder = Folder(f"{name}-{fingerprint(identity)}", self.root)
        require(
            len(set(hosts.gather(folder.name))) == 1,
            f"The hosts differ in their settings or files for the stage {name}.",
        )
        if hosts.on_leader(lambda: folder.finished):
            logger.info("%s: reusing %s", name, folder.name)
            return folder

        logger.info("%s: working in %s", name, folder.name)
        started = time.monotonic()
        family = fingerprint(identity, ignoring=("incidental", "duration"))
        names = hosts.on_leader(lambda: self._finished_in_family(name, family))
        relatives = tuple(Folder(other, self.root) for other in names)
        hosts.on_leader(lambda: write_text(folder.path / CONFIG_FILE, [self._config]))
        try:
            workplace = dataclasses.replace(folder, relatives=relatives)
            summary = work(workplace, **inputs, **self._resources)
        except InputError:
            if hosts.is_leader() and children(folder.path) == [folder.path / CONFIG_FILE]:
                remove_tree(folder.path)  # Refused input leaves nothing behind.
            raise
        manifest = {
            "summary": summary,
            "family": family,
            "inputs": describe(inputs),
            "versions": {"python": platform.python_version()}
            | {package: importlib.metadata.version(package) for package in _PACKAGES},
        }
        hosts.on_leader(lambda: write_versioned(folder.path / _STAGE_FILE, manifest))
        logger.info("%s: done in %.0f s", name, time.monotonic() - started)
        return folder

    def record(self, folders: dict[str, Folder]) -> None:
        """Notes which folders make up the run, among all that are here. For the leader alone."""
        write_text(self.root / CONFIG_FILE, [self._config])
        stages = {name: folder.name for name, folder in folders.items()}
        write_versioned(self.root / INDEX_FILE, {"stages": stages})

    def _finished_in_family(self, name: str, family: str) -> list[str]:
        others = (Folder(path.name, self.root) for path in children(self.root, f"{name}-*"))
        return [one.name for one in others if one.finished and one.manifest["family"] == family]


def recorded_stages(root: AnyPath) -> dict[str, Folder]:
    """What `RunDirectory.record` last noted, if anything."""
    if not (root / INDEX_FILE).exists():
        return {}
    stages = read_versioned(root / INDEX_FILE)["stages"]
    return {name: Folder(folder, root) for name, folder in stages.items()}
