// For `agenteval record`: the request hook, and nothing else.
require("./hook.cjs")(() => {});
