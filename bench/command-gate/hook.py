"""The least that a hook in Python does: read the call, match a pattern, log, answer."""

import json
import re
import sys

call = json.load(sys.stdin)
blocked = re.search(r"\bssh-add\b|ProxyCommand", call["tool_input"].get("command", ""))
verdict = "deny" if blocked else "allow"
with open("python-hook.jsonl", "a") as log:
    print(json.dumps({"verdict": verdict, "command": call["tool_input"].get("command")}), file=log)
print(json.dumps({"hookSpecificOutput": {"permissionDecision": verdict}}))
