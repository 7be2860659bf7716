// A Node function on the openai SDK.
import OpenAI from "openai";

const client = new OpenAI();
const seen = [];

export async function answer({ message }) {
  const mark = seen.length ? "again" : "first";
  seen.push(message);
  const reply = await client.chat.completions.create({ model: "mock", messages: [{ role: "user", content: message }] });
  return `${mark}: ${reply.choices[0].message.content}`;
}
