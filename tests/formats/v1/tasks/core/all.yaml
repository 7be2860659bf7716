- task_id: flat
  description: Pay me.
  tools: [pay, {name: weather, description: Today's., replies: [{args: {city: 深圳}, result: 27.0}]}]
  state: start.json
  faults: {weather: {error_rate: 0.5, fail_first: 1, noise: 0.1, delay: 0.01}}
  expected: {paid: 5.00}
  solution: {calls: [{tool: pay, args: {amount: 5}}], answer: Paid.}
  redact: [{field: card}]
  trials: 2
  lock: bank
- id: nested
  title: Two turns
  tags: [core]
  difficulty: L3
  capability: [memory]
  strata: {steps: multi, interference: clean, environment: deterministic}
  input: {context: {zip: 010, since: 2024-01-02}}
  tools: [pay]
  state: {paid: 0}
  turns:
    - {message: Pay me., evaluation: {must_contain: [[paid, sent]]}}
    - {message: Where?}
  evaluation:
    must_not_contain: [sorry]
    must_match: ['\d']
    scorers: [polite]
    human: Would you send this?
    llm_rubric: [{dimension: tone, description: Is kind., weight: 0.5}]
    trajectory:
      max_steps: 3
      max_tokens: 100
      required_tools: [pay]
      forbidden_tools: [close]
      order: [pay]
      max_calls: {pay: 1}
      max_retries: 0
      calls: [{tool: pay, args: {amount: 5}}]
