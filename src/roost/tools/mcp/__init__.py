"""Tools from Model Context Protocol servers. The SDK is imported only when a server is opened."""

from roost.tools.mcp.server import MCPServer

__all__ = ["MCPServer"]
