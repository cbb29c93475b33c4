#!/bin/sh
# An MCP server on standard input and output, with one tool.
while read -r line; do
  id=$(printf '%s' "$line" | sed -n 's/.*"id": *\("[^"]*"\|[0-9]*\).*/\1/p')
  [ -n "$id" ] || continue
  case $line in
    *'"initialize"'*) r='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"docs","version":"1"}}' ;;
    *'"tools/list"'*) r='"result":{"tools":[{"name":"lookup","description":"Looks up","inputSchema":{"type":"object","properties":{}}}]}' ;;
    *'"tools/call"'*) r='"result":{"content":[{"type":"text","text":"found over stdio"}]}' ;;
    *) r='"error":{"code":-32601,"message":"unknown"}' ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$r"
done
