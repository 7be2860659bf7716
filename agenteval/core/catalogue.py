"""Every kind of finding that a command can report. docs/reference/findings.md is made from this file.

To report one, call its kind with a message about the case at hand: `catalogue.EDIT_MASKED(message, task=task_id)`.
"""

from agenteval.core.findings import FindingKind, Topic

_worse = Topic("The agent got worse")

SUITE_REGRESSED = _worse.add(
    "suite-regressed",
    "blocks",
    "The suite as a whole fell by more than noise explains.",
    "Look at the tasks that fell, or commit `Agenteval-Accept: suite`.",
)
SHEET_REGRESSED = _worse.add(
    "sheet-regressed",
    "blocks",
    "A dataset lost more rows than it gained, by more than chance explains.",
    "Look at the rows that fell. If the drop is meant, commit with the trailer `Agenteval-Accept: suite`.",
)
CLAIM_MISSED = _worse.add(
    "claim-missed",
    "blocks",
    "Head is shown to miss the claim that `--require` asks for.",
    "Improve the agent, or require less.",
)
METRIC_REGRESSED = _worse.add(
    "metric-regressed",
    "blocks",
    "A metric is confirmed to have fallen by more than its `max_drop`, or else `gate.min_delta`.",
    "`agenteval blame METRIC` finds the lines. If the drop is meant, commit `Agenteval-Accept: METRIC`.",
)
PREFERENCE_REGRESSED = _worse.add(
    "preference-regressed",
    "blocks",
    "The judge is confirmed to prefer base, by `prefer`.",
    "Read its reasons for the tasks that head lost. If the change is meant, commit `Agenteval-Accept: prefer`.",
)
METRIC_UNDER_MIN = _worse.add(
    "metric-under-min",
    "blocks",
    "A metric is under its `min` in `gate.metrics`.",
    "Improve the agent, or lower the `min` on base.",
)
TOOL_EDITED = _worse.add(
    "tool-edited",
    "blocks",
    "Tasks got worse, and head edits a file that describes their tools or that the tools import.",
    "`agenteval blame` finds the lines.",
)
NO_LONGER_STARTS = _worse.add(
    "no-longer-starts",
    "blocks",
    "Base starts, and head does not.",
    "Fix the error under `does-not-start`.",
)
FAILS_LIVE = _worse.add(
    "fails-live",
    "blocks",
    "Head runs on replayed calls, but its key is refused or it failed four live trials. Base had no trouble.",
    "Look at what changed in the client's timeout, key or address.",
)
UNDER_THRESHOLD = _worse.add(
    "under-threshold",
    "blocks",
    "The mean score or the pass rate is under its threshold.",
    "Improve the agent, or lower the threshold on base.",
)
USAGE_ROSE = _worse.add(
    "usage-rose",
    "blocks",
    "Tokens, tool calls, time or cost rose past `gate.max_increase`.",
    "If that is meant, add the trailer `Agenteval-Accept: suite`.",
)
STRICT_DROP = _worse.add(
    "strict-drop",
    "blocks",
    "`--strict` is set, and a drop was seen but not confirmed.",
    "Raise `--trials`, or leave out `--strict`.",
)
CRASHES_MORE = _worse.add(
    "crashes-more",
    "blocks",
    "Head crashes or times out more often than base, though retries keep its scores up.",
    "Fix the crash. If it is meant, commit with the trailer `Agenteval-Accept: suite`.",
)

_untested = Topic("A change was not tested")

TASKS_DIFFER = _untested.add(
    "tasks-differ",
    "incomplete",
    "The sides have different tasks. The verdict is `refused`, and nothing was run.",
    "Add `--tasks-from both`, or use another of the options that the report lists.",
)
EDIT_OVERRIDDEN = _untested.add(
    "edit-overridden",
    "incomplete",
    "Head edits a setting or prompt that the `models` entry replaces.",
    "Take that key out of the entry.",
)
EDIT_MASKED = _untested.add(
    "edit-masked",
    "incomplete",
    "Head edits text that `cache.ignore` matches, so it got replies to the old text.",
    "Narrow the pattern on base.",
)
EDIT_NOT_SENT = _untested.add(
    "edit-not-sent",
    "incomplete",
    "The sides' requests differ in some other way, and the overrides remove the difference.",
    "Take the overrides out of the `models` entry.",
)
TOOL_GIVEN_BACK = _untested.add(
    "tool-given-back",
    "incomplete",
    "Head takes a tool away from a framework's agent, and a task's tool of that name was used in its place.",
    "Put it back, or take it out of the task.",
)
PACKAGES_SHARED = _untested.add(
    "packages-shared",
    "incomplete",
    "The sides ask for different versions of a package that the agent uses, but ran on the same one.",
    "Set `agent.setup`.",
)
BASE_CUT_SHORT = _untested.add(
    "base-cut-short",
    "incomplete",
    "Base times out only because head lowers `run.timeout`.",
    "Lower the timeout in a change of its own.",
)
LIVE_CALLS_FAIL = _untested.add(
    "live-calls-fail",
    "incomplete",
    "Head's live calls fail, and base's do too or cannot be tried.",
    "Run `agenteval check` to try it alone.",
)
UNSTEADY_LIVE = _untested.add(
    "unsteady-live",
    "note",
    "Head runs on replayed calls, and failed some live trials.",
    "Look at the client's timeout.",
)
NOT_TRIED_LIVE = _untested.add(
    "not-tried-live",
    "note",
    "The agent changed, and `--offline` kept it from making one live call.",
    "Run once without --offline.",
)
EDIT_NOT_IN_CACHE_KEY = _untested.add(
    "edit-not-in-cache-key",
    "incomplete",
    "The sides differ in a key, token or cookie, but shared a reply: under `--offline`, or as it looked temporary.",
    "Run the diff again, without --offline.",
)
OVERRIDE_HITS_SEVERAL = _untested.add(
    "override-hits-several",
    "note",
    "The `models` entry gave one model or system prompt to calls that had several, such as a guardrail's.",
    "Use `for`, or `--model OLD=NEW`.",
)
MODEL_EDIT_SET_ASIDE = _untested.add(
    "model-edit-set-aside",
    "note",
    "Head asks for another model, but `--model` gave both sides the same one.",
    "To test that change, leave out --model.",
)
BASE_REQUESTS_UNKNOWN = _untested.add(
    "base-requests-unknown",
    "incomplete",
    "Overrides or masks apply, and the baseline's code is gone, so an edit under them cannot be found.",
    "Fetch the baseline's commit, or save it again.",
)
CHANGE_UNREACHED = _untested.add(
    "change-unreached",
    "note",
    "No trial read a changed prompt file, sent a changed prompt line or called a changed function.",
    "Add a task that reaches it.",
)
REACH_REQUIRED = _untested.add(
    "reach-required",
    "incomplete",
    "A change was not reached, and base sets `gate.require_reach`.",
    "Add a task that reaches it. Only if the agent can never use the file, list it in `agent.ignore` on base.",
)
REACH_UNKNOWN = _untested.add(
    "reach-unknown",
    "incomplete",
    "Base sets `gate.require_reach`, and the trials could not show whether they reached a change, such as one to "
    "JavaScript code.",
    "See for yourself that the tasks cover it, then commit `Agenteval-Accept: reach-unknown`.",
)
REACH_ACCEPTED = _untested.add(
    "reach-accepted",
    "note",
    "A commit has `Agenteval-Accept: reach-unknown`, and a change could not be checked.",
)
UNCOMMITTED_EDITS = _untested.add(
    "uncommitted-edits",
    "note",
    "The range ends at a commit, and the working tree has more.",
    "Commit, or give a range with no dots.",
)
SAME_VERSION = _untested.add(
    "same-version",
    "note",
    "Both sides have the same code and model.",
    "For the last commit, run `agenteval diff HEAD~1`.",
)
READS_IGNORED_FILE = _untested.add(
    "reads-ignored-file",
    "note",
    "The agent reads a file that `agent.ignore` lists.",
    "Take it out of agent.ignore.",
)
BEHAVIOUR_CHANGED = _untested.add(
    "behaviour-changed",
    "incomplete",
    "The agent behaves differently in tasks with no check, and nothing says whether that is better or worse.",
    "Read both sides with `agenteval show --changed`. If the change is meant, commit with the trailer "
    "`Agenteval-Accept: behaviour`.",
)
BEHAVIOUR_ACCEPTED = _untested.add(
    "behaviour-accepted",
    "note",
    "The agent behaves differently in tasks with no check, and a commit accepts that.",
)
BEHAVIOUR_UNKNOWN = _untested.add(
    "behaviour-unknown",
    "incomplete",
    "Tasks with no check could not be compared: base cannot be run, or new trials only copied an earlier answer.",
    "Give them checks, as `agenteval pin` does, or commit `Agenteval-Accept: behaviour`.",
)
BEHAVIOUR_NOT_COMPARED = _untested.add(
    "behaviour-not-compared",
    "note",
    "Stored or earlier scores stood in for base, and the cache has no traces of it to compare behaviour with.",
)

_unseen = Topic("The agent did not run, or was not seen")

DOES_NOT_START = _unseen.add(
    "does-not-start",
    "incomplete",
    "A version does not load, or its `setup` fails.",
    "The message has the error. `agenteval check` tries again.",
)
NO_TRIAL_FINISHED = _unseen.add(
    "no-trial-finished",
    "incomplete",
    "Every trial of a version crashed or timed out.",
    "Run `agenteval show TASK`.",
)
TRIALS_NOT_SCORED = _unseen.add(
    "trials-not-scored",
    "incomplete",
    "An outage, a cap, the judge or a tool left trials with no score.",
    "Fix the cause that it names, and run again. Finished work is kept.",
)
ALL_SCORE_ZERO = _unseen.add(
    "all-score-zero",
    "incomplete",
    "Both sides score 0 everywhere, so no drop could show.",
    "Run `agenteval show TASK`. If the provider had a bad hour, run the diff again, online.",
)
CHECK_CANNOT_SEE = _unseen.add(
    "check-cannot-see",
    "incomplete",
    "A task limits tool calls, tokens or cost, and not all could have been seen.",
    "Have the agent return its `trajectory`, or let its calls be seen.",
)
MESSAGE_NOT_PASSED = _unseen.add(
    "message-not-passed",
    "incomplete",
    "`${MESSAGE}` is part of a longer argument of `command`, where it is not replaced.",
    "Make it a whole argument.",
)
ONLY_MESSAGE_PASSED = _unseen.add(
    "only-message-passed",
    "incomplete",
    "A task has a context or a history, and a command with `${MESSAGE}` gets only the newest message.",
    "Have it read the file that `AGENTEVAL_TURN_FILE` names, or list the key under the task's `as_written`.",
)
FILES_NOT_OPENED = _unseen.add(
    "files-not-opened",
    "incomplete",
    "Tasks have `files`, and the agent opened none of them.",
    "Have it read the paths in `files`, or list `input.files` under the tasks' `as_written`.",
)
FILES_NOT_SENT = _unseen.add(
    "files-not-sent",
    "incomplete",
    "Base sent the tasks' pictures or PDFs to a model, head sends none, and those tasks have only bans and limits.",
    "Add a check on what a file says, or list `input.files` under the tasks' `as_written`.",
)
TOOLS_NOT_OFFERED = _unseen.add(
    "tools-not-offered",
    "incomplete",
    "A task has `tools`, which a LangChain object or a command with `${MESSAGE}` cannot be handed.",
    "Check the agent's own tools, or have them call the task's.",
)
WORKSPACE_FILE_ABSENT = _unseen.add(
    "workspace-file-absent",
    "incomplete",
    "The version under test has no file for an entry of `agent.workspace_files`.",
    "Check the name, and that git does not ignore it. If the file is meant to be gone, take the entry out.",
)
PATTERN_FITS_NO_FILE = _unseen.add(
    "pattern-fits-no-file",
    "incomplete",
    "A pattern under `files.unchanged` matches no file of the workspace.",
    "Correct it or, if it is meant to forbid new files, list it under the task's `as_written`.",
)
STATE_UNSEEN = _unseen.add(
    "state-unseen",
    "incomplete",
    "A task has `expected`, but no tool, hook or answer gave a state.",
    "List `tools`, define `read_state`, or have the agent return `state`.",
)
TOOL_UNKNOWN = _unseen.add(
    "tool-unknown",
    "incomplete",
    "A task forbids or limits a tool that no task offers, and that the agent neither told its model of nor called.",
    "Correct the name or, if it is meant, list it under the task's `as_written`.",
)
ANSWERS_NOT_REVIEWED = _unseen.add(
    "answers-not-reviewed",
    "incomplete",
    "A `human` check awaits a person's score. In a diff, an answer that both sides gave needs none.",
    "Score them with `agenteval review`, commit .agenteval/reviews.jsonl, and run again.",
)
SETTINGS_NOT_APPLIED = _unseen.add(
    "settings-not-applied",
    "incomplete",
    "A model or setting was chosen, but no call came through that it can apply to.",
    "Let the client take its address from `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`, or correct the name under `for`.",
)
USAGE_UNKNOWN = _unseen.add(
    "usage-unknown",
    "incomplete",
    "A figure that `gate.max_increase` limits is not known.",
    "Give the model a `price`, or let its calls be seen.",
)
THRESHOLD_UNCHECKED = _unseen.add(
    "threshold-unchecked",
    "incomplete",
    "A threshold is set, and none of the selected tasks has a check to give a score.",
    "Select tasks that have checks too, or remove the threshold.",
)
SCORING_RULES_DIFFER = _unseen.add(
    "scoring-rules-differ",
    "incomplete",
    "Stored scores have another `scoring_version`, and their code cannot be run.",
    "Save them again.",
)
CLAIM_UNDECIDED = _unseen.add(
    "claim-undecided",
    "incomplete",
    "The claim that `--require` asks for is neither shown nor ruled out.",
    "Add tasks, or allow more with `--margin`.",
)
TOO_FEW_STORED_TRIALS = _unseen.add(
    "too-few-stored-trials",
    "incomplete",
    "A task looks broken, base cannot be run, and the baseline is too small to confirm it.",
    "Save baselines with `--trials 4` or more.",
)
BASE_NEEDED = _unseen.add(
    "base-needed",
    "incomplete",
    "Base is only stored, and only running it could tell head's failures from an outage, or from its usual crashes.",
    "Fetch the baseline's commit, or run the diff again later with `--no-cache`.",
)
PREFERENCE_UNJUDGED = _unseen.add(
    "preference-unjudged",
    "incomplete",
    "The judge gave no verdict on some pairs that `prefer` asks about.",
    "Fix that, and run again. Finished work is kept.",
)
PREFERENCE_FOLLOWS_ORDER = _unseen.add(
    "preference-follows-order",
    "incomplete",
    "On most pairs, the judge's verdict changed when the two answers changed places.",
    "Use a stronger judge or a more exact `prefer`, or read the answers and commit `Agenteval-Accept: prefer`.",
)
PREFERENCE_TOO_FEW = _unseen.add(
    "preference-too-few",
    "incomplete",
    "The judge prefers base, but too few tasks differ for any verdicts to confirm that.",
    "Add tasks, or read the answers and commit `Agenteval-Accept: prefer`.",
)
PREFERENCE_UNDECIDED = _unseen.add(
    "preference-undecided",
    "note",
    "The judge has not decided the change: too few tasks differ, or it leans to base by too little to block.",
    "Add tasks.",
)
PREFERENCE_CALLS = _unseen.add(
    "preference-calls",
    "note",
    "In a dry run: how many calls the judge may make for `prefer`, besides those of the trials.",
)
METRIC_MISSING = _unseen.add(
    "metric-missing",
    "incomplete",
    "Head no longer gives a metric that base gives, or one that `gate.metrics` limits has no value.",
    "See that its scorer returns a number, or that some answer gives its class.",
)
METRIC_UNDECIDED = _unseen.add(
    "metric-undecided",
    "incomplete",
    "A metric is lower, and the trials that would confirm or clear the drop could not be had.",
    "Run it again, online and with the agent's own cache off. If base is only a baseline, fetch its commit.",
)
METRIC_NOT_COMPARED = _unseen.add(
    "metric-not-compared",
    "note",
    "Base has no value for a metric, so there is nothing to compare head's with.",
    "If base is a baseline or a report, save it again.",
)
DROP_NOT_REPEATABLE = _unseen.add(
    "drop-not-repeatable",
    "incomplete",
    "A task looks lower, but its repeats made no model call, so they cannot confirm it.",
    "Turn off the agent's own response cache for the trials.",
)
REPORT_INCOMPLETE = _unseen.add(
    "report-incomplete",
    "incomplete",
    "A report given to `compare` was itself incomplete.",
    "Make that report again.",
)
SERVER_REUSED = _unseen.add(
    "server-reused",
    "incomplete",
    "agenteval cannot restart the server at a bare `url`, so what it remembers of one trial may decide the next.",
    "Add `agent.serve`. If the server keeps nothing from one conversation to the next, set `agent.reuse: true`.",
)
REPLY_TAKEN_WHOLE = _unseen.add(
    "reply-taken-whole",
    "incomplete",
    "An agent's JSON has no `output`, so a check could pass on its ids or sources while the answer is wrong.",
    'Set `agent.answer` to the path that it names, or to `"@"` to keep the whole.',
)
REPEATS_ARE_COPIES = _unseen.add(
    "repeats-are-copies",
    "note",
    "Some repeats made no model call and gave the same result as a trial that did, so they do not count.",
    "Turn off the agent's own response cache for the trials.",
)
CALLS_UNSEEN = _unseen.add(
    "calls-unseen",
    "note",
    "The agent answered, and no model call reached agenteval.",
    "If it uses a model, let its client take its address from `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`.",
)
SOME_CALLS_UNSEEN = _unseen.add(
    "some-calls-unseen",
    "note",
    "The request hook does not fit the installed version of an HTTP client. `check` fails.",
    "Upgrade agenteval, or use another version of it.",
)
FORMAT_UNREAD = _unseen.add(
    "format-unread",
    "note",
    "agenteval cannot read the format of some model calls, or a part of a reply, so the trace may lack tool calls.",
    "Have the agent return its `trajectory`.",
)
SETTINGS_PARTLY_APPLIED = _unseen.add(
    "settings-partly-applied",
    "note",
    "Some calls are signed, in an unknown format or for another host, so the `models` entry did not change them. "
    "Or no task asked for one of the models under `for`.",
    "Set their model in the agent's code.",
)
BASE_CALLS_UNSEEN = _unseen.add(
    "base-calls-unseen",
    "note",
    "Head's model calls are seen, and base's were not. This ends once head is merged.",
)
CALLS_PASSED_ON = _unseen.add(
    "calls-passed-on",
    "note",
    "Requests to an API that agenteval does not read were passed on, uncached. They are paid for in each trial.",
)
REQUESTS_VARY = _unseen.add(
    "requests-vary",
    "note",
    "A timestamp or id in a request defeats the cache.",
    "Remove it, or add the `cache.ignore` pattern that it suggests.",
)

_external = Topic("External HTTP requests")

HTTP_NOT_APPLIED = _external.add(
    "http-not-applied",
    "incomplete",
    "A task's `http` answered nothing, and the agent may have needed it: its requests match no entry, come before "
    "the trial, or cannot be seen.",
    "Correct the `url`, or make the request from Python or Node, in a turn.",
)
RECORD_NOT_APPLIED = _external.add(
    "record-not-applied",
    "incomplete",
    "Nothing was recorded, and the agent is a program or server whose requests cannot be seen.",
    "Make the calls from Python or Node, or take out `agent.record`.",
)
HOST_NOT_RECORDED = _external.add(
    "host-not-recorded",
    "note",
    "No call to a listed host was seen, and agenteval cannot see the requests of part of the agent.",
    "If it calls that host, use an HTTP client whose requests agenteval can see.",
)
WRITE_NOT_SENT = _external.add(
    "write-not-sent",
    "incomplete",
    "The agent made a POST, PUT, PATCH or DELETE to a host that is not listed, and it was not sent.",
    "List the host under `agent.record` or `agent.direct`, or answer it under the task's `http`.",
)
HTTP_UNMATCHED = _external.add(
    "http-unmatched",
    "note",
    "A request to a host under the task's `http` matched no entry, and got HTTP 404.",
    "Add an entry for it, if the request is right.",
)
HTTP_UNUSED = _external.add(
    "http-unused",
    "note",
    "The agent asked for nothing that the task's `http` answers.",
    "If it should have, check their `url`.",
)
OUTSIDE_CALLS_LIVE = _external.add(
    "outside-calls-live",
    "note",
    "The agent reads from a host that is neither recorded nor answered, or calls a recorded one while it starts.",
    "List it under `agent.record`, or under `agent.direct`.",
)

_weak_tasks = Topic("Tasks that cannot catch a regression")

BOTH_SIDES_CRASH = _weak_tasks.add(
    "both-sides-crash",
    "incomplete",
    "A task crashed or timed out in every trial, on both sides.",
    "Run `agenteval show TASK`, or label it `known_failure`.",
    for_many_tasks="Both sides crash or time out on {count} tasks, so they were not tested: {names}. "
    "See why with `agenteval show TASK`. If that is expected, label them `known_failure: REASON`.",
)
SHEET_UNDECIDED = _weak_tasks.add(
    "sheet-undecided",
    "note",
    "Rows of a dataset traded places, and it is shown neither worse nor no worse.",
    "Add rows, or label those that must hold `critical`.",
)
NEVER_PASSES = _weak_tasks.add(
    "never-passes",
    "note",
    "A task fails on both sides.",
    "Fix it, or label it `known_failure: REASON`.",
    for_many_tasks="{count} tasks fail on both sides, so they are unlikely to catch a regression: {names}.",
)
TASK_FLAKY = _weak_tasks.add(
    "task-flaky",
    "note",
    "A task's results vary within a side.",
    "Make its checks or the agent steadier.",
    for_many_tasks="{count} tasks are too flaky to catch a regression: {names}.",
)
KNOWN_FAILURE = _weak_tasks.add(
    "known-failure",
    "note",
    "A task labelled `known_failure` still fails.",
    for_many_tasks="{count} tasks are known failures, and still fail: {names}.",
)
KNOWN_FAILURE_PASSES = _weak_tasks.add(
    "known-failure-passes",
    "note",
    "A task labelled `known_failure` passed.",
    "Remove the label once it passes steadily.",
    for_many_tasks="{count} known failures now pass: {names}. Remove their labels once they pass steadily.",
)
PINNED_SET_NOT_RUN = _weak_tasks.add(
    "pinned-set-not-run",
    "note",
    "`pin` wrote checks in a set that `run.sets` does not name, so they block nothing.",
    "Add the set to `run.sets` in the config.",
)

_compared = Topic("What was compared")

BASE_NOT_SET_UP = _compared.add(
    "base-not-set-up",
    "note",
    "Base has no config or tasks, so it runs with head's. This ends once head is merged.",
)
NO_BASE = _compared.add(
    "no-base",
    "note",
    "Base has no config and no agent of its own that runs, so head is scored alone. This ends once head is merged.",
)
BASE_BORROWS = _compared.add(
    "base-borrows",
    "note",
    "Base runs with the adapter, `serve` or `setup` that head adds. This ends once head is merged.",
)
TOOLS_DO_NOT_FIT = _compared.add(
    "tools-do-not-fit",
    "note",
    "The chosen tools do not work with one side's application code, so that side ran tools and code that work "
    "together. That is expected where a branch changes both together.",
)
BASE_TASKS_UNREADABLE = _compared.add(
    "base-tasks-unreadable",
    "note",
    "Base's tasks do not load, so all are listed as added.",
    "Merge the change that fixes them.",
)
DIFF_ACCEPTED = _compared.add(
    "diff-accepted",
    "note",
    "A commit has `Agenteval-Accept: suite`.",
)
ACCEPTED_TASK_UNKNOWN = _compared.add(
    "accepted-task-unknown",
    "note",
    "An `Agenteval-Accept` trailer names no task or metric.",
    "Correct it in a new commit.",
)
BASELINE_NOT_ON_BASE = _compared.add(
    "baseline-not-on-base",
    "note",
    "Base does not have the baseline, so the branch's own copy is used.",
    "Commit it on the default branch.",
)
BASELINE_CHANGED = _compared.add(
    "baseline-changed",
    "note",
    "Head changes the baseline. Base's copy is used until the new one is merged.",
)
BASELINE_OTHER_MODEL = _compared.add(
    "baseline-other-model",
    "note",
    "The baseline was saved on another model than head runs on.",
    "Give the same --model to compare like with like.",
)
BASELINE_RUN_AGAIN = _compared.add(
    "baseline-run-again",
    "note",
    "The baseline has another `scoring_version`, so its commit runs in place of its scores.",
    "Save it again.",
)
BASELINE_DRIFTED = _compared.add(
    "baseline-drifted",
    "note",
    "The baseline's own code no longer earns a stored score or metric. That is not head's doing, so it does not block.",
    "Run `agenteval drift` to test it.",
    for_many_tasks="{count} tasks are below the baseline even on its own code: {names}. Run `agenteval drift`.",
)
MODEL_VERSIONS = _compared.add(
    "model-versions",
    "note",
    "The model versions that the provider reported for the baseline, and now. A diff gives them if they may matter.",
)
DRIFT_CODE_GONE = _compared.add(
    "drift-code-gone",
    "incomplete",
    "`drift` found no version with the baseline's code and tasks, so it ran nothing.",
    "Fetch the whole history, or save the baseline again.",
)
NOTHING_PASSES_NOW = _compared.add(
    "nothing-passes-now",
    "incomplete",
    "In `drift`, the tasks that should show that the provider is well fail too. It may be an outage, or a worse model.",
    "Run it again later. If it stays, it is no outage: look at the failures.",
)
BASELINE_CODE_GONE = _compared.add(
    "baseline-code-gone",
    "note",
    "No commit has the baseline's code, so only its stored trials count.",
    "Fetch that commit, or save the baseline again.",
)
NOT_CONFIRMED = _compared.add(
    "not-confirmed",
    "note",
    "The diff blocks anyway, so further `lower` tasks were not confirmed.",
    "Run the command that it prints.",
)
QUICK_DIFF = _compared.add(
    "quick-diff",
    "note",
    "The diff was quick: it ran one trial of each task that passed, and none where base scores 0.",
    "Run the diff without `--quick`.",
)
MORE_TRIALS_POSSIBLE = _compared.add(
    "more-trials-possible",
    "note",
    "`--dry-run` counts only the first trials.",
    "--max-calls caps them.",
)
TASKS_LEFT_OUT = _compared.add(
    "tasks-left-out",
    "note",
    "Some model has no score for a task, so the figures leave it out for all.",
    "Run again.",
)

_judge = Topic("The judge against people")

AGREEMENT_UNDER_MIN = _judge.add(
    "agreement-under-min",
    "blocks",
    "The judge agrees with people's marks less often than `--min-agreement` asks.",
    "Read the disagreements, and then edit the rubric, add `scoring.judge.examples` or use a stronger judge.",
)
JUDGE_AGREES_LESS = _judge.add(
    "judge-agrees-less",
    "blocks",
    "Head's rubrics and judge agree with people less than base's, by more than noise explains.",
    "Read the disagreements, and mend or undo the edit.",
)
JUDGE_NO_BETTER_THAN_CHANCE = _judge.add(
    "judge-no-better-than-chance",
    "incomplete",
    "On enough of people's marks, the judge does no better than chance, so its verdicts show nothing.",
    "Read the disagreements, and then edit the rubric or use a stronger judge.",
)
JUDGE_AGREEMENT = _judge.add(
    "judge-agreement",
    "note",
    "How well the judge that a run or a diff rests on agreed with people's marks.",
)
JUDGE_UNCHECKED = _judge.add(
    "judge-unchecked",
    "note",
    "There are marks enough to test the judge, but a cap, an outage or `--offline` kept it from being asked.",
    "Run `agenteval judge`, whose verdicts later runs and diffs reuse.",
)
JUDGE_UNPROVEN = _judge.add(
    "judge-unproven",
    "incomplete",
    "In `agenteval judge`, kappa is 0 or less, on too few marks to rule out a useful judge.",
    "Read the disagreements, and mark more answers of both kinds.",
)
NO_USABLE_MARKS = _judge.add(
    "no-usable-marks",
    "incomplete",
    "`agenteval judge` has no mark to test the judge on.",
    "Mark answers with `agenteval review`, or give a sheet with the columns task, answer and mark.",
)
MARKS_UNJUDGED = _judge.add(
    "marks-unjudged",
    "incomplete",
    "The judge gave no verdict on some marked answers, so they are in no figure.",
    "Fix that, and run again. Finished work is kept.",
)
MARKS_ALL_ALIKE = _judge.add(
    "marks-all-alike",
    "incomplete",
    "People gave every answer the same mark, which cannot show that the judge tells good from bad.",
    "Add marks of the other kind.",
)
MARKS_LEFT_OUT = _judge.add(
    "marks-left-out",
    "note",
    "Some marks cannot be put to the judge, as when their task is gone or its input has changed.",
)
JUDGES_NOT_COMPARED = _judge.add(
    "judges-not-compared",
    "note",
    "Base's judge has a verdict on none of the marks, as when head adds the rubric.",
)

_searches = Topic("Searches and the log")

ONE_LIBRARY_SEARCHED = _searches.add(
    "one-library-searched",
    "note",
    "The range's two ends have different tasks, so every version runs one side's.",
    "Choose with `--tasks-from`.",
)
SEARCH_FROM_FORK = _searches.add(
    "search-from-fork",
    "note",
    "`bisect` starts at the merge base of the range's two ends.",
)
COMMIT_SKIPPED = _searches.add(
    "commit-skipped",
    "note",
    "The agent does not start at a commit in the range.",
    "If the answer is ambiguous, try `agenteval blame`.",
)
MIXED_BASE_DOES_NOT_START = _searches.add(
    "mixed-base-does-not-start",
    "note",
    "Base does not start with head's tasks and ignored files.",
    "Take what the agent needs out of `agent.ignore`.",
)
LINES_MOVED_TOO = _searches.add(
    "lines-moved-too",
    "note",
    "The revert also holds harmless lines, which cannot be separated from the blamed ones.",
    "Read the patch before you apply it.",
)
NOTHING_BLAMED = _searches.add(
    "nothing-blamed",
    "note",
    "Head changed during the diff, or base's code is gone.",
    "Run it again.",
)
BLAME_ON_ONE_MODEL = _searches.add(
    "blame-on-one-model",
    "note",
    "The sides ran on different models, and blame tests only changes in git.",
    "Diff the model and the code separately.",
)
MORE_TO_BLAME = _searches.add(
    "more-to-blame",
    "note",
    "Blame was given no task, and the diff blocks on more than the one that it searched.",
    "Name another to search it.",
)
NO_PATCH = _searches.add(
    "no-patch",
    "note",
    "Blame found no answer, so it wrote no patch.",
    "Run it again to resume.",
)
COVERAGE_UNFINISHED = _searches.add(
    "coverage-unfinished",
    "incomplete",
    "`coverage` hit a cap or an outage, or no task passes, so some lines are `unknown`.",
    "Run it again to resume.",
)
COVERAGE_LINES_MISSED = _searches.add(
    "coverage-lines-missed",
    "note",
    "Every task is sent a line that was found in no file, so it was not examined.",
    "If they are your own, name their files with --file.",
)
COVERAGE_TASK_FAILS = _searches.add(
    "coverage-task-fails",
    "note",
    "A task fails with the whole prompt, so it can guard no line.",
    "They guard no line until they pass.",
)
COVERAGE_TASK_ERRATIC = _searches.add(
    "coverage-task-erratic",
    "note",
    "A task fails at random, or only without many lines at once, so its search was given up.",
    "Make the task steadier.",
)
NOT_DRAFTED = _searches.add(
    "not-drafted",
    "note",
    "`--draft` left out some lines, or could not start or finish. A diff's verdict stands.",
)
DRAFTS_NOT_RUN = _searches.add(
    "drafts-not-run",
    "note",
    "Drafts were written to a set that `run.sets` leaves out.",
    "Add the set to `run.sets`, or move the drafts.",
)
TASK_SHIFTED = _searches.add(
    "task-shifted",
    "note",
    "The stored scores show that a task fell at a past commit, and has not recovered.",
    "Run the `agenteval bisect` that it gives. If the fall is meant, commit `Agenteval-Accept: TASK`.",
    for_many_tasks="{count} tasks fell at past commits, and have not recovered: {names}. "
    "`agenteval log --task TASK` gives the commits and the command that finds the cause.",
)
SUITE_SHIFTED = _searches.add(
    "suite-shifted",
    "note",
    "The stored scores show that the suite as a whole fell at a past commit, and has not recovered.",
    "Run the `agenteval bisect` that it gives.",
)
MORE_COMMITS = _searches.add(
    "more-commits",
    "note",
    "Older commits have scores too.",
    "Raise `-n`.",
)
OTHER_MODELS_ONLY = _searches.add(
    "other-models-only",
    "note",
    "The commits were scored only on other models.",
    "Give `--model`.",
)
GIT_NOTES_UNREADABLE = _searches.add(
    "git-notes-unreadable",
    "note",
    "Lines in the git notes were skipped.",
    "If a newer agenteval wrote there, upgrade.",
)

_machine = Topic("The machine")

CACHE_DAMAGED = _machine.add(
    "cache-damaged",
    "note",
    "The cache was damaged, so it was moved aside and a new one was started.",
    "Delete the old one.",
)
SCORES_NOT_RECORDED = _machine.add(
    "scores-not-recorded",
    "note",
    "The git note for `agenteval log` could not be written.",
    "Fix the cause that it names.",
)
CLUSTER_WORKER_LOST = _machine.add(
    "cluster-worker-lost",
    "note",
    "A Dask worker went away, and its trials were started again.",
    "If it happens often, read that worker's log.",
)
CLUSTER_LACKS_VARIABLES = _machine.add(
    "cluster-lacks-variables",
    "note",
    "`env_file` stays on this machine, and the workers lack some of its variables.",
    "Set keys on the workers, and list the rest under `agent.env`.",
)
CLUSTER_FILE_NOT_SENT = _machine.add(
    "cluster-file-not-sent",
    "note",
    "A file under `agent.include` may hold keys, so it is not sent.",
    "Set its variables on the workers.",
)

TOPICS = (_worse, _untested, _unseen, _external, _weak_tasks, _compared, _judge, _searches, _machine)
KINDS: dict[str, FindingKind] = {kind.code: kind for topic in TOPICS for kind in topic.kinds}
