"""Tells a timestamp or a random id in a request from the edit under test."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property, partial

from agenteval.diffing.request_differences import DATE, Difference, advice, differences, request_of, unmasked
from agenteval.engine.subject import Hide, Subject
from agenteval.gateway.masks import Masks
from agenteval.repo.tree import Tree
from agenteval.trace.records import Step

_RECENT_DAYS = 8


def _hidden_by_both(first: Hide, second: Hide, text: str) -> str:
    return first(second(text))


class SideBySide:
    """Base's and head's requests for each task, for as long as both had got the same replies."""

    def __init__(self, base: Subject, head: Subject, masks: Masks) -> None:
        self._base, self._head, self._masks = base, head, masks

    @cached_property
    def _changed_files(self) -> tuple[bytes, bytes]:
        old, new = (subject.version.revision.tree for subject in (self._base, self._head))

        def only_in(tree: Tree, other: Tree) -> bytes:
            not_files = {*tree.links, *tree.submodules}
            paths = [path for path in tree.paths if tree.stamp(path) != other.stamp(path) and path not in not_files]
            return b"\0".join(tree.read(paths).values())

        return only_in(old, new), only_in(new, old)

    def _added(self, text: str) -> int:
        """How many more times head's files hold it than base's."""
        old, new = (content.count(text.encode(errors="replace")) for content in self._changed_files)
        return new - old

    def _masks_an_edit(self, difference: Difference) -> bool:
        """Both halves, since today's date may be in a changelog by chance."""
        old, new = map(self._masks.matches, (difference.before, difference.after))
        return any(self._added(text) < 0 for text in old - new) and any(self._added(text) > 0 for text in new - old)

    def _comes_from_the_run(self, old: str, new: str) -> bool:
        recent = [str(date.today() - timedelta(days)) for days in range(-1, _RECENT_DAYS)]
        far_off = re.match(DATE, new) and new[:10] not in recent  # a due date, say, and not the clock
        return not (far_off or self._added(old) or self._added(new))

    def _pairs(self) -> Iterator[tuple[str, int, Step, Step, Hide]]:
        for task_id, head in sorted(self._head.observed.first_trials.items()):
            if base := self._base.observed.first_trials.get(task_id):
                hide = partial(_hidden_by_both, base.hide, head.hide)
                for number, (old, new) in enumerate(zip(base.calls, head.calls, strict=False), 1):
                    yield task_id, number, old, new, hide
                    if old["raw_output"] != new["raw_output"] or unmasked(self._masks, old, new):
                        break

    def defeated_cache(self) -> str | None:
        """Says nothing where the change itself alters a request, since that call had to be paid for anyway."""
        for task_id, number, old, new, hide in self._pairs():
            found = unmasked(self._masks, old, new)
            values = (pair for each in found for pair in each.generated)
            if (
                found
                and all(each.generated for each in found)
                and all(self._comes_from_the_run(a[0], b[0]) for a, b in values)
            ):
                return (
                    f"A timestamp or random id defeats the cache, so unchanged tasks are paid for again. In {task_id}, "
                    f"model call {number} first differs at {found[0].shown(hide)}. "
                    + advice(found, hide, f"the config on {self._base.version.revision.ref}")
                )
        return None

    def masked_edit(self) -> str | None:
        for task_id, number, old, new, hide in self._pairs():
            if not unmasked(self._masks, old, new):
                for each in differences(request_of(old), request_of(new)):
                    if self._masks_an_edit(each):
                        return (
                            f"cache.ignore hides an edit, so both sides got the same reply. In {task_id}, model call "
                            f"{number} differs at {each.shown(hide)}. Narrow the pattern on "
                            f"{self._base.version.revision.ref}."
                        )
        return None

    def overridden_edit(self) -> str | None:
        for task_id, _, old, new, hide in self._pairs():
            before, after = old.get("replaced", {}), new.get("replaced", {})
            for name in sorted(before.keys() & after.keys()):
                edit = Difference(name, before[name], after[name])
                if not edit.is_masked(self._masks) and not edit.generated:
                    return (
                        f"The `models` entry replaces the agent's own {name}, so a change to it is untested. In "
                        f"{task_id}, the sides differ at {edit.shown(hide)}. Take `{name}` out of the entry."
                    )
        return None


def first_miss(masks: Masks, task_id: str, live: Sequence[Step], again: Sequence[Step], hide: Hide) -> str | None:
    """For two runs of one version, the second from the cache alone. Here any difference comes from the run."""
    number, missed = next(((n, call) for n, call in enumerate(again, 1) if not call["cached"]), (0, None))
    if missed is None or not live:
        return None
    start = f"The agent's requests vary from run to run, which defeats the cache. In {task_id}, model call {number}"
    # Calls that are made side by side arrive in any order, so the nearest is compared.
    candidates = [*live[number - 1 : number], *live]
    if not (found := min((unmasked(masks, call, missed) for call in candidates), key=len)):
        return f"{start} differs in a header or a schema, or has effects at the provider and is never replayed."
    return f"{start} first differs at {found[0].shown(hide)}. {advice(found, hide, 'the config')}"
