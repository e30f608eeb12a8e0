"""Agent Framework's A2AAgent. Given a URL, an API key, a question and `send` or `stream`, it prints the answer."""

import asyncio
import sys

import httpx
from a2a.client import A2ACardResolver
from agent_framework.a2a import A2AAgent


async def connect(url: str, key: str) -> A2AAgent:
    http = httpx.AsyncClient(headers={"X-API-Key": key}, timeout=60)
    card = await A2ACardResolver(http, url).get_agent_card()
    return A2AAgent(agent_card=card, http_client=http)


async def ask(url: str, key: str, question: str, mode: str) -> str:
    agent = await connect(url, key)
    if mode == "send":
        return (await agent.run(question)).text
    updates = agent.run(question, stream=True)
    async for _ in updates:
        pass
    return (await updates.get_final_response()).text


print(asyncio.run(ask(*sys.argv[1:])))
