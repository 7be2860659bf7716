"""`serve`: the command that starts the server behind `url`, in each version's checkout.

It gets a free port in `${PORT}` and in the variable `PORT`. It must stay in the foreground, and be ready within
`run.timeout` or 60 s, whichever is longer. While a new server hangs up or answers 502, 503 or 504, the first request is
sent again, unless it has led to a model or tool call. Next.js first gets an `OPTIONS` request, which has it compile the
route. Neither wait is the trial's time.

Each trial gets a new server, which is how model calls are tied to trials. So each side runs up to `run.concurrency`
servers, and starts half as many ahead: lower it if they are large. With `reuse: true`, a server is replaced only if it
dies or writes files, and model calls that it makes after answering may land in its next trial. On Linux, a Python
server is forked after its imports. For `uvicorn` that includes your app's, if it has no options but `--host`, `--port`,
`--log-level` and `--no-access-log`.
"""

from dataclasses import replace

from agenteval.runner.agents.command import of_program
from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.agents.url import http_sessions
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.serve
    launch = Launch("server:ServedAgent", command=agent.serve, listens=True, logs_errors=True)
    return replace(of_program(launch, url=agent.url), sessions=http_sessions)
