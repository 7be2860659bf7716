// An agent on each of Google's Node SDKs, with its address in the code. It streams if the message is "streamed".
import { readFileSync } from "node:fs";

const url = process.env.PROVIDER;
const schema = { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] };
const prompt = () => readFileSync("prompt.txt", "utf8");

export async function node_google_genai({ message: first }) {
  const { GoogleGenAI } = await import("@google/genai");
  const tools = [{ functionDeclarations: [{ name: "order_status", parametersJsonSchema: schema }] }];
  const client = new GoogleGenAI({ apiKey: "stand-in", httpOptions: { baseUrl: url } });
  const chat = client.chats.create({ model: "small", config: { systemInstruction: prompt(), tools } });
  async function ask(message) {
    if (first !== "streamed") return [await chat.sendMessage({ message })];
    const chunks = [];
    for await (const chunk of await chat.sendMessageStream({ message })) chunks.push(chunk);
    return chunks;
  }
  const [{ name }] = (await ask(first))[0].functionCalls;
  const replies = await ask({ functionResponse: { name, response: { output: "in transit" } } });
  return replies.map((reply) => reply.text).join("");
}

export async function node_ai_sdk({ message }) {
  const { createGoogleGenerativeAI } = await import("@ai-sdk/google");
  const { generateText, jsonSchema, stepCountIs, streamText } = await import("ai");
  const reply = await (message === "streamed" ? streamText : generateText)({
    model: createGoogleGenerativeAI({ apiKey: "stand-in", baseURL: `${url}/v1beta` })("small"),
    system: prompt(),
    prompt: message,
    tools: { order_status: { inputSchema: jsonSchema(schema), execute: async () => "in transit" } },
    stopWhen: stepCountIs(2),
  });
  return reply.text;
}
