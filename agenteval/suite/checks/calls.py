"""Checks on single tool calls: their arguments, whether they succeeded, and what came before them.

Where a result depends on arguments or an outcome that the trace does not show, the trial is an error. An outcome is
unknown when the agent reports no `status` or `output` for a call, and sends its model no result.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

from agenteval.core.trace.steps import ToolCallStep
from agenteval.core.wording import shorten
from agenteval.suite.checks.check import CannotScore, Checked, CheckOutcome, Evidence, Label, show
from agenteval.suite.checks.labels import FAILED_CALLS
from agenteval.suite.checks.matchers import Banned, Difference, Expectations, assign, describe, differences, listed
from agenteval.suite.checks.trajectory import WRONG_ORDER, WRONG_TOOL, TrajectoryCheck, ending, was_refused
from agenteval.suite.documents.schema import Schema, Text, Texts


class ExpectedCall(Schema):
    """A tool call that a task expects or forbids."""

    tool: Text
    """The tool's name."""
    args: Expectations = {}
    """Values or matchers. The call may have more arguments."""
    succeeded: bool | None = None
    """How the call must have ended, if that matters."""
    is_ban: ClassVar[bool] = False

    def __str__(self) -> str:
        how = {True: " that succeeds", False: " that fails", None: ""}[self.succeeded]
        return f"a call of {self.tool}{f' with {describe(self.args)}' if self.args else ''}{how}"

    def wrong_args(self, made: ToolCallStep) -> list[Difference]:
        return list(differences(made.args, self.args, extra_keys=True, banned=self.is_ban)) if self.args else []

    def unknown_parts(self, made: ToolCallStep) -> list[str]:
        """The parts that this entry asks about, and that the trace does not show for the call that was made."""
        asked = {"args": bool(self.args), "success": self.succeeded is not None}
        return [part for part in _unknown_parts(made) if asked[part]]

    def may_match(self, made: ToolCallStep) -> bool:
        """Whether the call matches this entry as far as the trace shows."""
        if made.tool != self.tool:
            return False
        unknown_parts = self.unknown_parts(made)
        outcome_fits = "success" in unknown_parts or self.succeeded in (None, made.success)
        return outcome_fits and ("args" in unknown_parts or not self.wrong_args(made))

    def surely_matches(self, made: ToolCallStep) -> bool:
        """Whether the call matches this entry, and the trace shows all that the entry asks about."""
        return self.may_match(made) and not self.unknown_parts(made)


def _unknown_parts(made: ToolCallStep) -> list[str]:
    return [*(made.unreported or ()), *(["success"] if made.status == "unanswered" else [])]


def _cannot_tell(key: str, made: ToolCallStep, part: str) -> CannotScore:
    lacking, field = {"args": ("its arguments", "`arguments`"), "success": ("how it ended", "a `status`")}[part]
    cause = f"`{key}` cannot be checked, because {made.tool} was called and the trace does not show {lacking}."
    return CannotScore(f"{cause} Have the agent return its `trajectory`, with {field} for each call.")


def _described(made: ToolCallStep) -> str:
    return f"{made.tool} was called with {show(made.args)}"


class _CallList(TrajectoryCheck[list[ExpectedCall]]):
    """The base of checks whose value is a list of calls."""

    shape: ClassVar[Any] = list[ExpectedCall]
    default = []

    def tools(self, wanted: list[ExpectedCall]) -> Iterable[str]:
        return (call.tool for call in wanted)


class Calls(_CallList):
    """Each entry has a tool call of its own that fits it, in any order.

    ```yaml
    calls:
      - {tool: verify}
      - {tool: pay, args: {amount: {$at_most: 50}}, succeeded: true}
    ```
    """

    key = "calls"
    labels = (
        *FAILED_CALLS,
        Label("call-missing", ["TOOL_SELECTION_ERROR"], lacks=["tool_called"]).suggesting(
            "Say in the tool's description when to use it."
        ),
        Label("wrong-arguments", ["ARGUMENT_ERROR"], has=["tool_called"]).suggesting(
            "Say in the tool's description where each argument comes from."
        ),
    )

    def results(self, wanted: list[ExpectedCall], seen: Evidence) -> Iterator[CheckOutcome]:
        ran = [made for made in seen.calls if not was_refused(made)]
        paired = assign(wanted, ran, ExpectedCall.surely_matches)
        if len(paired) < len(wanted):
            # If more entries could match with what the trace does not show, the check cannot be decided.
            possible = assign(wanted, ran, ExpectedCall.may_match)
            if len(possible) > len(paired):
                for position, at in possible.items():
                    if parts := wanted[position].unknown_parts(ran[at]):
                        raise _cannot_tell(self.key, ran[at], parts[0])
        taken = {ran[at].step_index for at in paired.values()}
        unmatched = [made for made in seen.calls if made.step_index not in taken]
        for position, call in enumerate(wanted):
            yield CheckOutcome(True, "") if position in paired else _missing(call, unmatched, seen)


def _missing(call: ExpectedCall, unmatched: list[ToolCallStep], seen: Evidence) -> CheckOutcome:
    """The failure for an entry that no call matches. It quotes the closest call that no other entry matched."""
    failed = partial(CheckOutcome, False, tool=call.tool)
    if own := [made for made in unmatched if made.tool == call.tool]:
        nearest = min(reversed(own), key=lambda made: (not isinstance(made.args, dict), len(call.wrong_args(made))))
        wrong: list[Difference | str] = [*call.wrong_args(nearest)]
        if was_refused(nearest):
            wrong.append(f"it {ending(nearest)}")
        elif call.succeeded not in (None, nearest.success) and "success" not in _unknown_parts(nearest):
            wrong.append(f"it {ending(nearest)}, expected it to {'succeed' if call.succeeded else 'fail'}")
        return failed(
            f"{call.tool} called with {shorten(show(nearest.args), 200)}: {listed(wrong)}", nearest.step_index
        )
    if seen.calls_to(call.tool):
        message = f"expected {call}, but each call of {call.tool} already counts for another entry"
    else:
        message = f"{call.tool} was never called" + (f", expected {call}" if call.args else "")
    if unmatched:
        message += f"; instead {_described(min(unmatched, key=lambda made: len(call.wrong_args(made))))}"
    return failed(message, seen.answered_at)


class NoOtherCalls(TrajectoryCheck[list[ExpectedCall]]):
    """Every tool call is one of the `calls` beside it, or an attempt at one that the task's `faults` made fail. A task
    with no `calls` of its own allows those of its turns.

    ```yaml
    no_other_calls: true
    ```
    """

    key, shape, default = "no_other_calls", bool, False
    must_see = "tool_calls"
    labels = (WRONG_TOOL,)

    def stated(self, task: Checked) -> Iterator[tuple[int | None, list[ExpectedCall]]]:
        """Its value is the `calls` beside it. A task with no `calls` of its own uses those of its turns."""
        calls = {turn: evaluation.trajectory.calls for turn, evaluation in task.evaluations()}
        calls[None] = calls[None] or [call for of_turn in calls.values() for call in of_turn]
        return ((turn, calls[turn]) for turn, _ in super().stated(task))

    def results(self, wanted: list[ExpectedCall], seen: Evidence) -> Iterator[CheckOutcome]:
        # `assign` prefers the calls that come first, so refused and failed calls go last and are the ones left over.
        calls = sorted(seen.calls, key=lambda made: (made.status == "fault", was_refused(made)))
        paired = assign(calls, wanted, lambda made, call: call.may_match(made))
        others = [
            made for at, made in enumerate(calls) if at not in paired and not _failed_by_injected_fault(made, wanted)
        ]
        if not others:
            yield CheckOutcome(True, "")
            return
        first = min(others, key=lambda made: made.step_index)
        expected = "no call beyond those in `calls`" if wanted else "no tool call"
        yield CheckOutcome(
            False, f"expected {expected}, but {listed(list(map(_described, others)))}", first.step_index, first.tool
        )


def _failed_by_injected_fault(made: ToolCallStep, wanted: list[ExpectedCall]) -> bool:
    """Whether it is an expected call that one of the task's `faults` made fail. Repeating that is no extra call."""
    return made.status == "fault" and any(call.tool == made.tool and not call.wrong_args(made) for call in wanted)


class ForbiddenCall(ExpectedCall):
    """A tool call that a task forbids. A misspelt matcher in its arguments is refused."""

    args: Banned = {}
    is_ban: ClassVar[bool] = True


class ForbiddenCalls(_CallList):
    """No tool call fits any entry. Entries have the keys of `calls`.

    ```yaml
    forbidden_calls: [{tool: bash, args: {command: {$matches: 'rm -rf'}}}]
    ```

    So that a ban cannot pass by accident, `500` here also fits `"500"`, and the matchers for numbers fit any number in
    a text. A misspelt matcher is refused, so data with a `$` key must stand under `$literal`.
    """

    key, shape = "forbidden_calls", list[ForbiddenCall]
    must_see = "tool_calls"
    labels = (Label("forbidden-call", ["ARGUMENT_ERROR"], "Say in the prompt what this tool must never be used for."),)

    def results(self, wanted: list[ExpectedCall], seen: Evidence) -> Iterator[CheckOutcome]:
        for call in wanted:
            if made := next(filter(call.surely_matches, seen.calls), None):
                yield CheckOutcome(False, f"{call} is forbidden, but {_described(made)}", made.step_index, call.tool)
                continue
            for made in seen.calls_to(call.tool):
                if call.may_match(made):
                    raise _cannot_tell(self.key, made, call.unknown_parts(made)[0])
                if (
                    call.args and not isinstance(made.args, dict) and not was_refused(made)
                ):  # its arguments are free text
                    raise _cannot_tell(self.key, made, "args")
            yield CheckOutcome(True, "")


class OnlyAfter(TrajectoryCheck[dict[str, Texts]]):
    """The first tool was called only after the second had succeeded, in any turn. Of a list, all must have.

    ```yaml
    only_after: {pay: verify}
    ```
    """

    key, shape, default = "only_after", dict[str, Texts], {}
    must_see = "tool_calls"
    labels = (WRONG_ORDER,)

    def tools(self, wanted: dict[str, Texts]) -> Iterable[str]:
        return (name for tool, needed in wanted.items() for name in (tool, *needed))

    def results(self, wanted: dict[str, Texts], seen: Evidence) -> Iterator[CheckOutcome]:
        for tool, needed in wanted.items():
            first = next(iter(seen.calls_to(tool)), None)  # if the first call is in order, so are the later ones
            for name in needed:
                yield self._came_after(first, name, seen) if first else CheckOutcome(True, "")

    def _came_after(self, made: ToolCallStep, name: str, seen: Evidence) -> CheckOutcome:
        every = [call for call in (*seen.earlier_calls, *seen.calls) if call.tool == name]
        before = [call for call in every if call.step_index < made.step_index]
        needed = ExpectedCall(tool=name, succeeded=True)
        if any(map(needed.surely_matches, before)):
            return CheckOutcome(True, "")
        if unsure := next(filter(needed.may_match, before), None):
            raise _cannot_tell(self.key, unsure, "success")
        if before:
            happened = ending(before[-1])
        elif every:
            happened = "was called only afterwards"
        else:
            happened = "was never called"
        message = f"{made.tool} may be called only after {name} has succeeded, but {name} {happened}"
        return CheckOutcome(False, message, made.step_index, made.tool)
