"""Sends the calls on stdin through Hermes Agent's own hook code, and prints its directives."""

import json
import sys

from agent.shell_hooks import register_from_config
from hermes_cli import plugins
from hermes_cli.config import load_config
from tools.terminal_tool import record_session_cwd

plugins.discover_plugins()
register_from_config(load_config())
directives = []
for call in json.load(sys.stdin):
    record_session_cwd("task", call.get("after_cd"))
    found = plugins._get_pre_tool_call_directive_details(call["tool"], call["args"], task_id="task")
    directives.append({"action": found.action, "message": found.message, "key": found.rule_key})
print(json.dumps(directives))
