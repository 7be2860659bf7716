"""An agent on each provider's Python SDK, with its address in the code. It streams if the message is "streamed"."""

import json
import os
from pathlib import Path

URL = os.environ["PROVIDER"]
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
FUNCTIONS = [{"type": "function", "function": {"name": "order_status", "parameters": SCHEMA}}]
AWS_KEYS = {"aws_access_key_id": "stand-in", "aws_secret_access_key": "stand-in"}


def order_status(order_id: str) -> str:
    """Where an order is."""
    return "in transit"


def prompt():
    return Path("prompt.txt").read_text()


def _google(message, **login):
    from google import genai

    client = genai.Client(http_options={"base_url": URL}, **login)
    chat = client.chats.create(model="small", config={"system_instruction": prompt(), "tools": [order_status]})
    replies = chat.send_message_stream(message) if message == "streamed" else [chat.send_message(message)]
    return "".join(part.text or "" for reply in replies for part in reply.parts or ())


def google_genai(message):
    return _google(message, api_key="stand-in")


def google_vertex(message):
    from google.oauth2.credentials import Credentials

    return _google(message, vertexai=True, project="p", location="europe-west4", credentials=Credentials("stand-in"))


def boto3(message):
    from boto3 import client

    bedrock, messages = client("bedrock-runtime", "us-east-1", endpoint_url=URL, **AWS_KEYS), []
    tools = {"tools": [{"toolSpec": {"name": "order_status", "inputSchema": {"json": SCHEMA}}}]}

    def ask(block):
        messages.append({"role": "user", "content": [block]})
        request = {"modelId": "small", "system": [{"text": prompt()}], "messages": messages, "toolConfig": tools}
        if message != "streamed":
            return bedrock.converse(**request)["output"]["message"]["content"][0]
        events = list(bedrock.converse_stream(**request)["stream"])
        deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
        if "contentBlockStart" not in events[1]:
            return {"text": "".join(delta["text"] for delta in deltas)}
        arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
        return {"toolUse": events[1]["contentBlockStart"]["start"]["toolUse"] | {"input": arguments}}

    call = ask({"text": message})["toolUse"]
    messages.append({"role": "assistant", "content": [{"toolUse": call}]})
    result = {"toolUseId": call["toolUseId"], "content": [{"text": order_status(**call["input"])}]}
    return ask({"toolResult": result})["text"]


def _claude(message, client):
    messages, tools = [], [{"name": "order_status", "input_schema": SCHEMA}]

    def ask(content):
        messages.append({"role": "user", "content": content})
        request = {"model": "small", "max_tokens": 99, "system": prompt(), "messages": messages, "tools": tools}
        if message != "streamed":
            return client.messages.create(**request).content[0]
        with client.messages.stream(**request) as stream:
            return stream.get_final_message().content[0]

    call = ask(message)
    messages.append({"role": "assistant", "content": [call.to_dict()]})
    return ask([{"type": "tool_result", "tool_use_id": call.id, "content": order_status(**call.input)}]).text


def anthropic_bedrock(message):
    from anthropic import AnthropicBedrock

    login = {"aws_access_key": "stand-in", "aws_secret_key": "stand-in", "aws_region": "us-east-1"}
    return _claude(message, AnthropicBedrock(base_url=URL, **login))


def anthropic_vertex(message):
    from anthropic import AnthropicVertex

    return _claude(message, AnthropicVertex(base_url=f"{URL}/v1", region="global", project_id="p", access_token="x"))


def ollama(message):
    from ollama import Client

    messages = [{"role": "system", "content": prompt()}, {"role": "user", "content": message}]

    def ask():
        reply = Client(URL).chat("small", messages, tools=[order_status], stream=message == "streamed")
        return (next(iter(list(reply))) if message == "streamed" else reply).message

    said = ask()
    result = order_status(**said.tool_calls[0].function.arguments)
    messages += [said, {"role": "tool", "tool_name": "order_status", "content": result}]
    return ask().content


def _chat(message, complete):
    messages = [{"role": "system", "content": prompt()}, {"role": "user", "content": message}]

    def ask():
        reply = complete(messages=messages, tools=FUNCTIONS, stream=message == "streamed")
        return (
            [c.delta for chunk in reply for c in chunk.choices] if message == "streamed" else [reply.choices[0].message]
        )

    call = ask()[0].tool_calls[0]
    function = {"name": call.function.name, "arguments": call.function.arguments}
    messages.append({"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]})
    result = order_status(**json.loads(call.function.arguments))
    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "".join(part.content or "" for part in ask())


def openai(message):
    from openai import OpenAI

    client = OpenAI(base_url=f"{URL}/api/v1", api_key="stand-in")
    return _chat(message, lambda **request: client.chat.completions.create(model="small", **request))


def openai_background(message):
    """It polls. Or it drops the stream after the first event, and resumes it."""
    from openai import OpenAI

    responses = OpenAI(base_url=f"{URL}/v1", api_key="stand-in").responses
    tools = [{"type": "function", "name": "order_status", "parameters": SCHEMA}]

    def ask(**request):
        request |= {"model": "small", "instructions": prompt(), "tools": tools, "background": True}
        if message == "streamed":
            with responses.create(**request, stream=True) as stream:
                first = next(stream)
            rest = responses.retrieve(first.response.id, stream=True, starting_after=first.sequence_number)
            return list(rest)[-1].response
        reply = responses.create(**request)
        while reply.status in ("queued", "in_progress"):
            reply = responses.retrieve(reply.id)
        return reply

    first = ask(input=message)
    call = first.output[0]
    result = {"type": "function_call_output", "call_id": call.call_id}
    result["output"] = order_status(**json.loads(call.arguments))
    return ask(input=[result], previous_response_id=first.id).output_text


def google_interactions(message, **more):
    from google import genai

    client = genai.Client(http_options={"base_url": URL}, api_key="stand-in")
    tools = [{"type": "function", "name": "order_status", "parameters": SCHEMA}]

    def ask(**request):
        """The reply's id, its first step, and its text or arguments."""
        request |= {"model": "small", "system_instruction": prompt(), "tools": tools, **more}
        if message != "streamed":
            reply = client.interactions.create(**request)
            while reply.status == "in_progress":
                reply = client.interactions.get(reply.id)
            step = reply.steps[0]
            return reply.id, step, reply.output_text or json.dumps(step.arguments)
        if more:
            events = list(client.interactions.get(client.interactions.create(**request).id, stream=True))
        else:
            events = list(client.interactions.create(**request, stream=True))
        deltas = [event.delta for event in events if event.event_type == "step.delta"]
        pieces = [delta.text if delta.type == "text" else delta.arguments for delta in deltas]
        return events[0].interaction.id, events[1].step, "".join(pieces)

    id, call, arguments = ask(input=message)
    result = {"type": "function_result", "call_id": call.id, "result": order_status(**json.loads(arguments))}
    return ask(input=[result], previous_interaction_id=id)[2]


def google_background(message):
    return google_interactions(message, background=True)


def litellm(message):
    from litellm import completion

    return _chat(message, lambda **request: completion("gemini/small", api_base=URL, api_key="stand-in", **request))
