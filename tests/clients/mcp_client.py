"""Starts the MCP server named by the arguments, makes the calls on standard input, and prints what came back."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main() -> None:
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])
    async with stdio_client(server) as (reader, writer), ClientSession(reader, writer) as session:
        await session.initialize()
        tools = [tool.name for tool in (await session.list_tools()).tools]
        results = []
        for name, arguments in json.load(sys.stdin):
            result = (await session.call_tool(name, arguments)).model_dump(by_alias=True)
            results.append({"is_error": result["isError"], "text": result["content"][0]["text"]})
    print(json.dumps({"tools": tools, "results": results}))


asyncio.run(main())
