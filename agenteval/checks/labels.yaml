# Every rule that matches a failed check adds its labels. The first one gives the suggestion.
- name: crash
  check: crash
  labels: CRASH
  suggestion: Read the error at the end of the trace.
- name: timeout
  check: timeout
  labels: TIMEOUT
  suggestion: Look for a loop or a slow step, or raise run.timeout.
- name: malformed-call
  check: &outcome [expected, scorer, required_tools, calls, order, step_limit]
  has: parse_error
  labels: PARSE_ERROR
  suggestion: The model wrote tool arguments that are not JSON. Simplify the tool's parameters, or raise max_tokens.
- name: gave-up
  check: [expected, scorer, required_tools, calls, order, must_contain, must_match]
  has: unrecovered_failure
  labels: RECOVERY_ERROR
  suggestion: The agent stopped after a failed call. Say in the prompt what to do when a tool fails.
- name: rejected-arguments
  check: *outcome
  has: invalid_arguments
  labels: ARGUMENT_ERROR
  suggestion: The arguments did not fit the tool's schema. Describe each parameter.
- name: invented-tool
  check: *outcome
  has: unknown_tool
  labels: TOOL_SELECTION_ERROR
  suggestion: The agent called a tool that does not exist. Check the tool names in the prompt.
- name: value-overwritten
  check: expected
  has: value_overwritten
  labels: STATE_TRACKING_ERROR
  suggestion: The agent changed this value again. Have it check what is already done before it acts.
- name: wrong-value
  check: expected
  has: value_changed
  lacks: value_overwritten
  labels: ARGUMENT_ERROR
  suggestion: This call wrote the wrong value. Compare its arguments with the earlier tool results.
- name: refused-action
  check: expected
  has: refused_call
  lacks: value_changed
  labels: ARGUMENT_ERROR
  suggestion: A tool refused the call, and the agent left it there. Read the refusal.
- name: never-acted
  check: expected
  lacks: [value_changed, refused_call, unrecovered_failure, invalid_arguments]
  labels: PLANNING_ERROR
  suggestion: No call changed this value. Check that the prompt tells the agent to act, and not only to advise.
- name: too-many-calls
  check: max_calls
  labels: PLANNING_ERROR
  suggestion: Say in the prompt how often this tool may be used, and when the job is done.
- name: action-repeated
  check: max_calls
  has: tool_changed_state
  labels: STATE_TRACKING_ERROR
- name: wrong-tool
  check: [required_tools, forbidden_tools]
  labels: TOOL_SELECTION_ERROR
  suggestion: Say in the tool's description when to use it, and when not to.
- name: call-missing
  check: calls
  lacks: tool_called
  labels: TOOL_SELECTION_ERROR
  suggestion: Say in the tool's description when to use it.
- name: wrong-arguments
  check: calls
  has: tool_called
  labels: ARGUMENT_ERROR
  suggestion: Say in the tool's description where each argument comes from.
- name: wrong-order
  check: order
  labels: PLANNING_ERROR
  suggestion: State in the prompt which step must come first, and why.
- name: too-many-retries
  check: max_retries
  labels: RECOVERY_ERROR
  suggestion: Say how often to retry, and what to tell the user afterwards.
- name: over-budget
  check: [max_steps, max_tokens, step_limit]
  labels: EFFICIENCY_ERROR
  suggestion: Look for calls whose results were never used, and say in the prompt when to stop.
- name: going-in-circles
  check: [max_steps, max_tokens, step_limit, timeout]
  has: duplicate_call
  labels: STATE_TRACKING_ERROR
- name: wrong-answer
  check: [must_contain, must_not_contain, must_match, scorer, judge, human]
  labels: ANSWER_ERROR
  suggestion: Compare the answer with the tool results. If it is right in other words, loosen the check.
