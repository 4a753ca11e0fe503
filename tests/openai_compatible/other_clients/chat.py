"""Holds a conversation through LangChain's ChatOpenAI, and prints each answer with its usage."""

import json
import sys
from functools import reduce
from operator import add

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI

given = json.loads(sys.argv[1])
headers = {"Roost-Session": given["session"]} if given["session"] else {}
chat = ChatOpenAI(
    model="payments", base_url=given["url"], api_key=given["key"], default_headers=headers, stream_usage=True
)
messages = [SystemMessage("Be brief.")]

for content in given["turns"]:
    messages.append(HumanMessage(content))
    answer = reduce(add, chat.stream(messages)) if given["stream"] else chat.invoke(messages)
    messages.append(answer)
    print(json.dumps({"text": answer.content, "tokens": answer.usage_metadata["total_tokens"]}))
