"""Strands' A2AAgent. Given a URL, an API key, a question and `send` or `stream`, it prints the answer."""

import asyncio
import sys

import httpx
from a2a.client import ClientConfig, ClientFactory
from strands.agent.a2a_agent import A2AAgent


def connect(url: str, key: str) -> A2AAgent:
    http = httpx.AsyncClient(headers={"X-API-Key": key}, timeout=60)
    return A2AAgent(url, client_config=ClientConfig(httpx_client=http))


async def ask(url: str, key: str, question: str, mode: str) -> str:
    agent = connect(url, key)
    if mode == "send":
        # With `client_config` it always streams, and with a factory it reads the card with no credential.
        http = httpx.AsyncClient(headers={"X-API-Key": key}, timeout=60)
        sender = A2AAgent(url, a2a_client_factory=ClientFactory(ClientConfig(httpx_client=http, streaming=False)))
        sender.get_agent_card = agent.get_agent_card  # type: ignore[method-assign]
        agent = sender
    return str(await agent.invoke_async(question))


print(asyncio.run(ask(*sys.argv[1:])))
