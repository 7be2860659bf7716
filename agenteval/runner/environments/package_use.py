"""Without `setup`, both sides use this machine's packages. A changed package that the agent uses is then untested, and
the verdict is at best `incomplete`. A bump of a linter is `ok`.

A package is used if the agent, a process below it or a task's tool imported it, or imported one that needs it. Where
agenteval cannot tell, the change counts: after a failed import; for a new Python version, index or npm override; for a
file that it cannot read; for a native program, a shell script or a `setup` that builds; and on a cluster.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agenteval.core.observations import Observations, Seen
from agenteval.versions.repo.dependencies import python_name


@dataclass
class PackageUse:
    """Which of one language's packages a version has installed, loaded and looked for."""

    loaded: set[str] = field(default_factory=set)
    installed: set[str] = field(default_factory=set)
    needs: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    modules: set[str] = field(default_factory=set)  # all that was imported or looked for, under that name
    missed_an_import: bool = False  # in the project's own code
    ran: bool = True

    def needed(self, locked: Iterable[Mapping[str, set[str]]]) -> set[str]:
        """Those that were loaded, and all that they need, here or in any of these lock files."""
        graphs, found, waiting = [self.needs, *locked], set(self.loaded), list(self.loaded)
        for name in waiting:  # the list grows during the loop
            new = {other for graph in graphs for other in graph.get(name, ())} - found
            found |= new
            waiting += new
        return found

    def may_be_sought(self, name: str, added_or_removed: bool) -> bool:
        """Whether the agent may have tried to import this package, which is not installed.

        Such a package has no list of its modules, so they are guessed from its name.
        """
        if name in self.installed:
            return False
        likely = {name, name.partition("-")[0], re.sub(r"^(python-|py-?)", "", name).partition("-")[0]}
        return bool(likely & self.modules) or (added_or_removed and self.missed_an_import)


def all_were_seen(seen: Observations) -> bool:
    """False if a native or shell program ran, or if the packages lie on another machine."""
    folders = seen.subjects(Seen.PYTHON_PACKAGE_FOLDER, Seen.NODE_PACKAGE_READ)
    watched = seen.has(Seen.MODULE_SOUGHT, Seen.NODE_RAN) and not seen.has(Seen.PROGRAM_UNWATCHED)
    return watched and all(Path(folder).is_dir() for folder in folders)


def python_use(seen: Observations) -> PackageUse:
    from importlib.metadata import distributions

    modules = seen.subjects(Seen.MODULE_SOUGHT)
    use = PackageUse(modules=set(map(python_name, modules)), missed_an_import=seen.has(Seen.MODULE_MISSING))
    for package in distributions(path=sorted(seen.subjects(Seen.PYTHON_PACKAGE_FOLDER))):
        files = package.read_text("RECORD") or package.read_text("top_level.txt") or ""
        tops = {re.split(r"[/.,]", line)[0] for line in files.splitlines()}
        name = python_name(package.name or "")
        if files and ".pth," not in files:  # otherwise its modules may lie anywhere
            use.installed.add(name)
        if tops & modules or (name not in use.installed and name in use.modules):
            use.loaded.add(name)
        # An extra that is in use shows by being imported.
        use.needs[name] |= {python_name(line) for line in package.requires or () if not re.search(r";.*extra", line)}
    return use


def node_use(seen: Observations) -> PackageUse:
    folders = list(seen.subjects(Seen.NODE_PACKAGE_READ))
    names = {folder.rpartition("/node_modules/")[2] for folder in folders}
    use = PackageUse(loaded=seen.subjects(Seen.NODE_PACKAGE_SOUGHT) | names, ran=seen.has(Seen.NODE_RAN))
    for folder in folders:  # the list grows during the loop
        try:
            manifest = json.loads(Path(folder, "package.json").read_bytes())
            needs = {*manifest.get("dependencies", ()), *manifest.get("optionalDependencies", ())}
        except (OSError, ValueError, AttributeError, TypeError):
            continue
        use.needs[folder.rpartition("/node_modules/")[2]] |= needs
        for name in needs:
            places = (above / "node_modules" / name for above in (Path(folder), *Path(folder).parents))
            found = next((str(place.resolve()) for place in places if place.is_dir()), folder)
            if found not in folders:
                folders.append(found)
    return use
