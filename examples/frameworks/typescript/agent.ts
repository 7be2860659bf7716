import OpenAI from "openai";

const ORDERS: Record<string, string> = { "A-17": "shipped" };
const RETURN_DAYS = 30;

const tools = [
  {
    name: "order_status",
    description: "Look up where an order is.",
    parameters: { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] },
    parse: JSON.parse,
    function: ({ order_id }: { order_id: string }) => ORDERS[order_id] ?? "Error: no such order",
  },
  {
    name: "return_policy",
    description: "Say how long a customer has to return an item.",
    parameters: { type: "object", properties: {} },
    function: () => `Returns are accepted for ${RETURN_DAYS} days.`,
  },
];

export function answer({ message }: { message: string }) {
  const runner = new OpenAI().chat.completions.runTools({
    model: "gpt-5.4-mini",
    messages: [
      { role: "system", content: "Answer shop customers. Use your tools, and never guess." },
      { role: "user", content: message },
    ],
    tools: tools.map((tool) => ({ type: "function" as const, function: tool })),
    stream: true,
  });
  return runner.finalContent();
}
