"""Clean files for each trial.

A version's workers share its checkout until something writes there. The trials that may have seen that are thrown
away, and the checkout is made clean again. From then on each worker has a copy of its own, which is reset after a
trial that wrote in it. Copies are added one at a time, and only while trials are likely to wait for one, so a short run
in a large repository makes few.

An absolute path still leads from a copy to the checkout. If a write gets there, the trials that may have seen it are
thrown away too. The rest run one at a time (see checkout_lock.py) in the checkout itself, which is reset between them.
"""

import asyncio
import itertools
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.core.observations import Observation, Seen
from agenteval.runner.environments import copying
from agenteval.runner.environments.preparation import CannotStart, Preparation
from agenteval.runner.environments.workers import END_TRIAL, ForkedWorker, Launcher, Message, WorkerDied
from agenteval.runner.environments.writes import WriteWatcher, watch_writes
from agenteval.versions.repo.checkout import Checkout

_COPIES_FAILED = frozenset([Observation(Seen.CONTAMINATED), Observation(Seen.CHECKOUT_WRITTEN)])
# A copy also needs its own launcher, and has to be removed. So trials wait this many times as long as the last copy
# took to make, before another is worth its cost.
_PAUSE_AFTER_COPY = 2


@dataclass(eq=False)
class WorkFolder:
    """Where workers run, and the launchers that start them there."""

    top: Path
    project: Path
    launchers: dict[tuple[str, ...], Launcher] = field(default_factory=dict)

    def end_processes(self) -> None:
        while self.launchers:
            self.launchers.popitem()[1].close()

    def wait_for_ended(self) -> None:
        for launcher in self.launchers.values():
            launcher.wait_for_ended()


@dataclass
class _LeasedCheckout:
    """The checkout, while trials have it one at a time."""

    folder: WorkFolder
    clean_copy: Path  # what a trial wrote is put back from here
    lease: int  # of the trial that has it now


class WorkFolders:
    """Gives each worker of one version a clean folder: the shared checkout, or a copy once something writes."""

    def __init__(self, preparation: Preparation) -> None:
        self._preparation = preparation
        self._shared: WorkFolder | None = None
        self._writes: dict[WorkFolder, WriteWatcher] = {}
        self._sharing = True
        self._leased: _LeasedCheckout | None = None
        self._free: list[WorkFolder] = []
        self._next_copy_at = 0.0  # by time.monotonic; infinite while a copy is being made
        self._pause = 0.0  # in seconds
        self._waiting = 0  # how many workers have no copy yet
        self._waiting_before_pause = 0
        self._wake_waiting = asyncio.Event()
        self._numbers = itertools.count(1)
        self._choosing = asyncio.Lock()

    def shared(self) -> WorkFolder:
        """Raises CannotStart."""
        checkout = self._preparation.checkout()
        self._shared = self._shared or WorkFolder(checkout.top, checkout.project)
        return self._shared

    def still_shared(self) -> WorkFolder | None:
        """The checkout, for as long as workers share it."""
        return self.shared() if self._sharing else None

    async def take(self, lease: int = 0) -> WorkFolder:
        """A clean folder for a worker. The workers of one `CheckoutLock.lease` get the checkout. Raises CannotStart."""
        shared = await asyncio.shield(self._look_for_writes())
        if self._sharing and not lease:
            return shared
        async with self._choosing:  # another trial may have begun to clean it meanwhile
            checkout = self._preparation.checkout()
        try:
            if lease:
                return await asyncio.shield(self._lease_checkout(checkout, lease))
            return await self._take_copy(checkout)
        except OSError as error:
            raise AgentevalError(
                f"The agent or a tool writes in its folder, and a clean copy of that could not be made: {error}\n"
                "Free some space, or lower run.concurrency."
            ) from None

    async def _take_copy(self, checkout: Checkout) -> WorkFolder:
        try:
            if not self._copies_have_failed():
                await self._wait_for_copy()
                if self._free:
                    return await asyncio.to_thread(self._reset, self._free.pop())
                return await self._add_copy(checkout)
        except OSError:
            if not self._copies_have_failed():  # otherwise a file may have gone while it was being copied
                raise
        error = CannotStart("another trial wrote in its checkout")
        error.observed = _COPIES_FAILED
        raise error

    async def _wait_for_copy(self) -> None:
        """Waits until a copy is free, or it is time to make another."""
        self._waiting += 1
        try:
            while not self._free and (pause := self._until_next_copy()) > 0:
                self._wake_waiting.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake_waiting.wait(), None if pause == math.inf else pause)
        finally:
            self._waiting -= 1

    def _until_next_copy(self) -> float:
        """The seconds to wait. A pause that halved the queue is repeated, since another should empty it."""
        if time.monotonic() >= self._next_copy_at and self._waiting <= self._waiting_before_pause / 2:
            self._begin_pause()
        return self._next_copy_at - time.monotonic()

    def _begin_pause(self) -> None:
        self._next_copy_at = time.monotonic() + self._pause
        self._waiting_before_pause = self._waiting

    async def _add_copy(self, checkout: Checkout) -> WorkFolder:
        began, self._next_copy_at = time.monotonic(), math.inf
        try:
            return await asyncio.to_thread(self._new_copy, checkout)
        finally:
            self._pause = _PAUSE_AFTER_COPY * (time.monotonic() - began)
            self._begin_pause()
            self._wake_waiting.set()

    def _copies_have_failed(self) -> bool:
        """Whether a write has reached the checkout since workers began to get copies of it."""
        return self._leased is not None or not self.is_clean(self.shared())

    async def _lease_checkout(self, checkout: Checkout, lease: int) -> WorkFolder:
        async with self._choosing:
            if self._leased is None:
                self._sharing = False
                for folder in self._writes:
                    folder.end_processes()
                if not self.is_clean(self.shared()):
                    await asyncio.to_thread(self._clean_checkout, checkout)
                clean_copy = await asyncio.to_thread(self._copy_checkout, checkout)
                self._leased = _LeasedCheckout(WorkFolder(checkout.top, checkout.project), clean_copy, lease)
            elif self._leased.lease != lease:
                await asyncio.to_thread(self._reset_checkout, checkout, self._leased)
                self._leased.lease = lease
            self._preparation.checkout()  # raises if `setup` ran again and failed
            return self._leased.folder

    async def _look_for_writes(self) -> WorkFolder:
        """Stops sharing the checkout, and cleans it, if something has written in it.

        Callers shield this from cancellation. It may end the very trial that called it, and if it stopped halfway,
        other trials would copy a changed folder.
        """
        async with self._choosing:
            checkout = await asyncio.to_thread(self._preparation.checkout)
            shared = self.shared()
            if shared not in self._writes:
                checkout.distrust_setup_outputs()
                self._writes[shared] = await asyncio.to_thread(watch_writes, shared.top)
            if self._sharing and self._writes[shared].paths():
                self._sharing = False
                shared.end_processes()
                await asyncio.to_thread(self._clean_checkout, checkout)
        return shared

    def _is_leased(self, folder: WorkFolder) -> bool:
        return self._leased is not None and folder is self._leased.folder

    def is_copy(self, folder: WorkFolder) -> bool:
        return folder is not self._shared and not self._is_leased(folder)

    def give_back(self, folder: WorkFolder) -> None:
        if self.is_copy(folder):
            self._free.append(folder)
            self._wake_waiting.set()

    def is_wanted(self, folder: WorkFolder) -> bool:
        """Whether a trial is waiting for a copy such as this one."""
        return self._waiting > len(self._free) and self.is_copy(folder)

    def reset_in_use(self, folder: WorkFolder, held: list[str]) -> bool:
        """Resets a copy whose worker stays. False if that fails, or would replace a path that the worker holds."""
        writes = self._writes[folder]
        written = [folder.top / path for path in copying.outermost(writes.paths())]
        held_here = [Path(path) for path in held if path.startswith(str(folder.top))]
        if any(path.is_relative_to(replaced) for path in held_here for replaced in written):
            return False
        try:
            copying.restore(self.shared().top, folder.top, writes)
        except OSError:  # the next worker to take this copy tries again, and reports it
            return False
        return True

    def is_contaminated(self, folder: WorkFolder) -> bool:
        """Whether a worker there may have seen what another trial wrote."""
        if folder is self._shared:
            return not (self._sharing and self.is_clean(folder))
        return not self._is_leased(folder) and self._copies_have_failed()

    def is_clean(self, folder: WorkFolder) -> bool:
        return folder in self._writes and not self._writes[folder].paths()

    def end_trial(self, folder: WorkFolder) -> tuple[frozenset[Observation], bool]:
        """Why the trial must run again, if it must, and whether its worker can stay for another."""
        if self._is_leased(folder):
            return frozenset(), False
        if not self.is_contaminated(folder):
            return frozenset(), self.is_clean(folder)
        return frozenset([Observation(Seen.CONTAMINATED)]) if folder is self._shared else _COPIES_FAILED, False

    def is_in_checkout(self, path: str) -> bool:
        return self._shared is not None and Path(path).is_relative_to(self._shared.top)

    def _clean_checkout(self, checkout: Checkout) -> None:
        """Removes what was written. The checkout is filled again only if that cannot undo it all."""
        shared, has_service = self.shared(), self._preparation.has_service()
        written = set(self._writes[shared].paths())
        for path in copying.outermost(written):
            copying.discard(checkout.top / path)
        if has_service or not self._writes[shared].is_undone():
            if not (has_service or _touches(written, checkout.setup_outputs)):
                checkout.trust_setup_outputs()
            self._preparation.refill()
            checkout.distrust_setup_outputs()
        self._writes.pop(shared).close()
        self._writes[shared] = watch_writes(shared.top)

    def _reset_checkout(self, checkout: Checkout, leased: _LeasedCheckout) -> None:
        leased.folder.wait_for_ended()
        writes = self._writes[self.shared()]
        if writes.paths() and self._preparation.has_service():
            # A service may hold those files open, so only a new run of `setup` resets it.
            self._clean_checkout(checkout)
        else:
            copying.restore(leased.clean_copy, checkout.top, writes)

    def _copy_checkout(self, checkout: Checkout) -> Path:
        top = checkout.make_room_for_copy(next(self._numbers))
        copying.discard(top)  # a killed command may have left it
        copying.copy(checkout.top, top, "")
        for shared_entry in checkout.top.parent.iterdir():  # what programs look for in parent folders
            if shared_entry.is_symlink() or shared_entry.name == "node_modules":
                copying.discard(top.with_name(shared_entry.name))
                copying.copy(shared_entry.parent, top.parent, shared_entry.name)
        return top

    def _new_copy(self, checkout: Checkout) -> WorkFolder:
        top = self._copy_checkout(checkout)
        folder = WorkFolder(top, top / checkout.project.relative_to(checkout.top))
        self._writes[folder] = watch_writes(top)
        return folder

    def _reset(self, folder: WorkFolder) -> WorkFolder:
        folder.wait_for_ended()
        copying.restore(self.shared().top, folder.top, self._writes[folder])
        return folder

    def close(self) -> None:
        if self._shared is None:
            return
        if self._leased:
            self._leased.folder.end_processes()
        for folder in {self._shared, *self._writes}:
            folder.end_processes()
        if self._shared in self._writes:
            with suppress(CannotStart, AgentevalError):  # it could not be filled again
                checkout = self._preparation.checkout()
                if not _touches(self._writes[self._shared].paths(), checkout.setup_outputs):
                    checkout.trust_setup_outputs()
        while self._writes:
            self._writes.popitem()[1].close()


def _touches(written: Iterable[str], setup_outputs: list[str]) -> bool:
    made = {Path(output) for output in setup_outputs}
    above = {parent for output in made for parent in output.parents}
    return any(path in above or not made.isdisjoint([path, *path.parents]) for path in map(Path, written))


class PlacedWorker:
    """A worker in its folder, which it holds until it is closed."""

    def __init__(self, worker: ForkedWorker, folder: WorkFolder, folders: WorkFolders) -> None:
        self._worker = worker
        self._folder = folder
        self._folders = folders
        self._closed = False
        self._outlasts_writes = False
        self._resetting: asyncio.Task[bool] | None = None
        self.at_start: frozenset[Observation] = frozenset()

    @property
    def alive(self) -> bool:
        return self._worker.alive

    async def ask(self, request: Message) -> Message:
        envelope = await self._worker.ask(request)
        # Seen from a copy, the checkout itself looks like another version's.
        envelope["observed"] = [
            (kind, subject, detail)
            for kind, subject, detail in envelope["observed"]
            if kind != Seen.OTHER_VERSION_READ or not self._folders.is_in_checkout(subject)
        ]
        return envelope

    def output(self) -> str:
        return self._worker.output()

    def keep_after_writes(self) -> None:
        """Lets a worker that has just loaded, and forks for each trial, stay when its copy is reset.

        One that wrote as it loaded cannot stay, since it may depend on files that a reset removes.
        """
        self._outlasts_writes = self._folders.is_copy(self._folder) and self._folders.is_clean(self._folder)

    async def end_trial(self) -> frozenset[Observation]:
        reusable = False
        with suppress(WorkerDied):
            reusable = self.alive and (await self._worker.ask(END_TRIAL)).get("reusable", False)
        observed, clean = self._folders.end_trial(self._folder)
        stays = False
        try:
            if reusable and not observed and not self._folders.is_wanted(self._folder):
                stays = clean or (self._outlasts_writes and await self._reset_folder())
        finally:
            if not stays or self._folders.is_wanted(self._folder):
                self.close()
        return observed

    async def _reset_folder(self) -> bool:
        """Puts back what the last trial wrote, and says whether the worker can take another."""
        try:
            held = (await self._worker.ask({"held_paths": True}))["reply"].get("paths")
            # The worker ends this empty trial only once the last one's fork is gone, so all its writes are known.
            reusable = (await self._worker.ask(END_TRIAL)).get("reusable")
        except WorkerDied:
            return False
        if not (reusable and held):
            return False
        self._resetting = asyncio.create_task(asyncio.to_thread(self._folders.reset_in_use, self._folder, held))
        return await asyncio.shield(self._resetting)

    def close(self) -> None:
        self._worker.close()
        if self._closed:
            return
        self._closed = True
        if self._resetting and not self._resetting.done():
            self._resetting.add_done_callback(lambda _: self._folders.give_back(self._folder))
        else:
            self._folders.give_back(self._folder)
