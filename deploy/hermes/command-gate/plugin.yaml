name: command-gate
version: 0.1.0
description: Puts command-gate in front of every tool call, and blocks if it fails.
provides_hooks:
  - pre_tool_call
