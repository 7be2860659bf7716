format: 1
agent: {python: "agent:answer", ignore: [docs/], env: [REGION], errors: [OperationalError]}
models:
  - {name: main, model: small, temperature: 0, price: {input: 1, output: 2}, retry: {max_attempts: 2, backoff_base: 1}}
run: {trials: 1, concurrency: 2, timeout: 60, tool_timeout: 10, retries: 0}
scoring: {combine: weighted, result_weight: 0.6, judge_pass: 0.5, judge: {model: judge, prompt: 1}}
gate: {method: delta, min_delta: 0.1, max_increase: {tokens: 0.5}}
cache: {max_age: 12h, ignore: ['\d{10}']}
redact: [{field: email, action: hash}, {pattern: 'sk-\w+'}]
labels: [{name: paid-twice, check: max_calls, labels: MONEY, suggestion: Pay once.}]
