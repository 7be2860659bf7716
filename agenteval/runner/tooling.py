"""Where a trial's tools run: on the application code of the version that is being tried.

If a branch renames a function in both the application and a tool, one version's tool fails on the other's code. That
trial runs again with the side's own tools or, failing that, with the code that the tools were written for, and
`tools-do-not-fit` says so. Head's code is replaced only in an `ID@base` task.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Observations, Seen
from agenteval.core.trace.records import TraceFile
from agenteval.gateway.budget import Outage
from agenteval.runner.environments.machines import Environment
from agenteval.runner.execution import Executor, RawTrial
from agenteval.runner.tools.support import SUPPLIED_TO_TOOLS, SupportPool
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.sources import Sources
from agenteval.suite.library.support import SupportFunction
from agenteval.suite.library.task import ToolSpec
from agenteval.suite.library.under_test import with_descriptions
from agenteval.versions.repo.tree import Tree
from agenteval.versions.version import Version

# What support code raises where it was written for another version of the application.
_MISFIT_ERRORS = {"ImportError", "AttributeError", "TypeError"}


class Tooling:
    """Runs trials with the task's tools loaded on the right version's application code."""

    def __init__(
        self,
        pools: Mapping[object, SupportPool],
        open_pool: Callable[[Version], SupportPool],
        environment: Environment,
        findings: list[Finding],
    ) -> None:
        """`pools` are those of the command's own versions, by tree."""
        self._pools, self._open_pool, self._environment, self._findings = pools, open_pool, environment, findings
        self._opened: dict[Version, dict[str, tuple[Version, SupportPool]]] = {}
        self._descriptions: dict[tuple[Sources, SupportFunction], tuple[ToolSpec, Observations]] = {}

    def pool(self, version: Version, sources: Sources) -> SupportPool:
        if (tree := sources.files) in self._pools:
            return self._pools[tree]
        assert isinstance(tree, Tree)
        opened = self._opened.setdefault(version, {})
        if tree.id not in opened:
            revision = replace(version.revision, tree=tree)
            home = version if tree.id == version.revision.tree.id else replace(version, revision=revision)
            opened[tree.id] = home, self._open_pool(home)
        return opened[tree.id][1]

    def release(self, version: Version) -> set[Version]:
        """This version, and those that were made for its tools."""
        return {version, *(home for home, _ in self._opened.pop(version, {}).values())}

    async def run(
        self, executor: Executor, version: Version, entry: Entry, key: str, file: TraceFile | None = None
    ) -> RawTrial:
        """Runs a trial. If the task's tools do not work with this version's code, it tries the entry's fallbacks."""

        async def run_with(chosen: Entry) -> RawTrial:
            seen = Observations()
            described = await self._described(version, chosen, seen)
            trial = await executor.run(described, key, self.pool(version, chosen.sources), file)
            trial.observations.include(*seen.groups)
            return trial

        trial = await run_with(entry)
        if not entry.fallbacks or not _is_misfit(trial):
            return trial
        for other in entry.fallbacks:
            trial = await run_with(other)
            if not _is_misfit(trial):
                if (finding := _did_not_fit(version, other)) not in self._findings:
                    self._findings.append(finding)
                break
        return replace(trial, repeatable=False)  # not cached, so that every run reports the finding

    async def _described(self, version: Version, entry: Entry, seen: Observations) -> Entry:
        """The entry, with the descriptions that this version's own functions give its tools."""
        if entry.described_by is None:
            return entry
        sources, functions = entry.described_by
        descriptions = {}
        for name, function in functions.items():
            with suppress(Outage):  # its own tools are broken, and the chosen ones may be the repair
                descriptions[name], observed = await self._describe(version, sources, function)
                seen.include(*observed.groups)
        return with_descriptions(entry, descriptions)

    async def _describe(
        self, version: Version, sources: Sources, function: SupportFunction
    ) -> tuple[ToolSpec, Observations]:
        if (sources, function) not in self._descriptions:
            pool, offered, seen = self.pool(version, sources), dict.fromkeys(SUPPLIED_TO_TOOLS), Observations()
            about = await self._environment.run(lambda machine: pool.run(machine, "describe", function, offered, seen))
            spec = ToolSpec.model_construct(
                name=function.name, description=about["description"], parameters=about["parameters"]
            )
            self._descriptions[sources, function] = spec, seen
        return self._descriptions[sources, function]


def _is_misfit(trial: RawTrial) -> bool:
    return trial.trace.outcome == "error" and bool(_MISFIT_ERRORS & trial.observations.subjects(Seen.SUPPORT_RAISED))


def _did_not_fit(version: Version, ran: Entry) -> Finding:
    instead = "its own tools" if ran.sources.files is version.revision.tree else "the code that they were written for"
    message = (
        f"The chosen tools do not work with the code at {version.revision.ref}, so some tasks ran there with {instead}."
    )
    return catalogue.TOOLS_DO_NOT_FIT(message)
