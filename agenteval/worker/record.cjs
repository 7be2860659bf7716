// For `agenteval record` and `agent.setup`: the request hook, and nothing else.
require("./hook.cjs")(() => {});
