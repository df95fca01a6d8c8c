"""Puts command-gate in front of each of Hermes Agent's tool calls.

Hermes runs a tool when a hook raises, so nothing here may raise.
`command-gate setup hermes` prints the configuration.
"""

import json
import os
import secrets
import subprocess
from collections.abc import Callable
from typing import Protocol

NAME = "command-gate"
# Longer than the gate's own deadline, and shorter than Hermes waits for a plugin.
TIMEOUT_SECONDS = 14

Directive = dict[str, str] | None


class Context(Protocol):
    def register_hook(self, name: str, callback: Callable[..., Directive]) -> None: ...


def register(context: Context) -> None:
    context.register_hook("pre_tool_call", before_tool_call)


def before_tool_call(**call: object) -> Directive:
    try:
        return ask_gate(call)
    except Exception as error:
        return {"action": "block", "message": f"{NAME} did not answer: {error!r}"}


def ask_gate(call: dict[str, object]) -> Directive:
    from hermes_cli.config import load_config

    started_in = os.path.abspath(os.path.expanduser(os.environ.get("TERMINAL_CWD", ".")))
    request = {
        "tool_name": call["tool_name"],
        "tool_input": call["args"],
        "session_id": call.get("session_id"),
        "workspace": started_in,
        "cwd": current_folder(call) or started_in,
    }
    gate = subprocess.run(
        load_config()["plugins"]["entries"][NAME]["command"],
        input=json.dumps(request).encode(),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    answer = json.loads(gate.stdout)
    if gate.returncode == 0 and answer == {}:
        return None
    message = answer["message"]
    if not isinstance(message, str) or not message:
        raise ValueError("the answer has no message")
    if gate.returncode == 0 and answer["action"] == "approve":
        # "Always" remembers the key, and this one never comes again.
        key = f"{NAME}:{secrets.token_hex(16)}"
        return {"action": "approve", "message": message, "rule_key": key}
    return {"action": "block", "message": message}


def current_folder(call: dict[str, object]) -> str | None:
    """Where an earlier `cd` has left this session."""
    from tools.approval import get_current_session_key
    from tools.terminal_tool import get_session_cwd

    session = get_current_session_key(default="") if call["tool_name"] == "terminal" else ""
    folder: str | None = get_session_cwd(session or call.get("task_id"))
    return folder
