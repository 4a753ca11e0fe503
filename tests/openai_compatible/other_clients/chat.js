// Holds a conversation through the openai package, and prints each answer with its usage.
import OpenAI from "openai";

const { url, key, session, stream, turns } = JSON.parse(process.argv[2]);
const client = new OpenAI({ baseURL: url, apiKey: key, defaultHeaders: session ? { "Roost-Session": session } : {} });
const messages = [{ role: "developer", content: "Be brief." }];

for (const content of turns) {
  messages.push({ role: "user", content });
  const request = { model: "payments", messages };
  const completion = stream
    ? await client.chat.completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion()
    : await client.chat.completions.create(request);
  const { message } = completion.choices[0];
  messages.push(message);
  console.log(JSON.stringify({ text: message.content, tokens: completion.usage.total_tokens }));
}
