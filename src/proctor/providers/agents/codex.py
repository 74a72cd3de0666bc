"""The Codex CLI as a provider: `codex exec`, with commands that see only the scratch folder."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from uuid import UUID

from proctor.config.models import ModelConfig
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.replies import Completion, ToolCall, Usage
from proctor.providers.agents import agent
from proctor.providers.agents.agent import Scratch, Session

FIXED: Json = {
    "developer_instructions": agent.INSTRUCTION,
    "web_search": "disabled",
    "features.apps": False,
    "features.plugins": False,
    # Codex is not known to count a subagent's tokens in the usage that it reports.
    "features.multi_agent": False,
    # This tool reads files from Codex's own process, not from a sandboxed command.
    "features.view_image": False,
    # Commands must not see the key, and a snapshot would write it to a file.
    "shell_environment_policy.inherit": "core",
    "features.shell_snapshot": False,
    # The scratch folder may lie in a repository that has instructions and settings of its own.
    "project_doc_max_bytes": 0,
    "project_root_markers": [],
}
# Not "error": Codex also sends that while it reconnects.
LAST_EVENTS = ("turn.completed", "turn.failed")
NOT_TOOLS = ("agent_message", "reasoning", "error")
NOT_INPUT = ("id", "type", "status", "aggregated_output", "exit_code")


class CodexSettings(agent.Settings):
    codex_cli_path: str | None = None
    sandbox_mode: Literal["read-only", "workspace-write", "danger-full-access"] = "workspace-write"
    approval_policy: Literal["never", "on-request", "on-failure", "untrusted"] = "never"
    model_reasoning_effort: str | None = None
    output_schema_file: agent.Absolute | None = None
    thread_id: UUID | None = None


class Codex(agent.Agent[CodexSettings]):
    operation = "codex.exec_session"

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, CodexSettings)
        self._program = agent.find_program(
            self.settings.codex_cli_path or os.environ.get("CODEX_CLI_PATH") or "codex",
            "Run npm install -g @openai/codex, or name it in CODEX_CLI_PATH or codex_cli_path of "
            f"{config.name}.",
        )
        if (schema := self.settings.output_schema_file) and not schema.is_file():
            raise ProctorError(f"{config.name}: there is no {schema}. Mend output_schema_file.")
        self._thread = self._find_thread() if self.settings.thread_id else None

    async def converse(self, session: Session, prompt: str, events: list[Json]) -> Completion:
        home = session.scratch.home
        if self._thread:  # Resume from a copy, so that no attempt sees another's answer.
            folder = home.joinpath(*self._thread.parts[-5:-1])
            folder.mkdir(parents=True)
            shutil.copy(self._thread, folder)
        variables = {"CODEX_API_KEY": self.key, "CODEX_HOME": str(home)}
        async with session.running(self._command(session.scratch), variables):
            session.stdin.write(prompt.encode())
            session.stdin.close()
            while not events or events[-1].get("type") not in LAST_EVENTS:
                events.append(await session.next_event())
        return read_session(events, self.config)

    def _command(self, scratch: Scratch) -> list[str]:
        settings = self.settings
        overrides = FIXED | self._sandbox(scratch) | {"approval_policy": settings.approval_policy}
        if settings.model_reasoning_effort:
            overrides["model_reasoning_effort"] = settings.model_reasoning_effort
        if url := self.config.url:
            server = {"name": "proctor", "base_url": url, "env_key": "CODEX_API_KEY"}
            overrides |= {"model_provider": "proctor", "model_providers.proctor": server}

        command = [self._program, "exec", "--json", "--skip-git-repo-check", "--ignore-user-config"]
        command += ["--model", self.config.model_name, "--cd", str(scratch.work)]
        for key, value in overrides.items():
            command += ["--config", f"{key}={_toml(value)}"]
        if settings.output_schema_file:
            command += ["--output-schema", str(settings.output_schema_file)]
        command += ["resume", str(settings.thread_id)] if self._thread else ["--ephemeral"]
        return [*command, "-"]

    def _sandbox(self, scratch: Scratch) -> Json:
        """Build a permission profile, since `sandbox_mode` lets commands read the whole disk."""
        mode = self.settings.sandbox_mode
        if mode == "danger-full-access":
            return {"sandbox_mode": mode}
        # Codex starts itself again inside the sandbox. From npm, it is a script in a package.
        program = Path(self._program).resolve()
        installed = program.parents[1] if program.match("codex/bin/codex.js") else program
        paths = dict.fromkeys((":minimal", str(installed), str(scratch.root)), "read")
        if mode == "workspace-write":
            paths |= dict.fromkeys((str(scratch.work), str(scratch.tmp)), "write")
        profile = {"filesystem": paths, "network": {"enabled": False}}
        return {"default_permissions": "proctor", "permissions.proctor": profile}

    def _find_thread(self) -> Path:
        saved = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "sessions"
        for path in saved.glob(f"*/*/*/rollout-*-{self.settings.thread_id}.jsonl"):
            return path
        raise ProctorError(f"{self.config.name}: {saved} holds no such thread. Mend thread_id.")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def read_session(events: Sequence[Json], config: ModelConfig) -> Completion:
    """Read the reply. Raise a ProviderError if the last event is a failure."""
    last = events[-1]
    # An item is sent again each time that it changes.
    items = {event["item"]["id"]: event["item"] for event in events if "item" in event}.values()
    usage = _usage(last["usage"]) if last.get("usage") else None
    if last["type"] == "turn.failed":
        error = agent.explain(last["error"]["message"], config)
        error.usage = usage
        error.maybe_billed |= any(item["type"] != "error" for item in items)
        raise error

    texts = [item["text"] for item in items if item["type"] == "agent_message"]
    summaries = [item["text"] for item in items if item["type"] == "reasoning"]
    return Completion(
        text=texts[-1] if texts else "",
        reasoning_summary="\n\n".join(summaries) or None,
        finish_reason="completed",
        usage=usage,
        tool_calls=tuple(_tool_call(item) for item in items if item["type"] not in NOT_TOOLS),
        turns=sum(event.get("type") == "turn.started" for event in events),
    )


def _usage(counts: Json) -> Usage | None:
    if not counts.get("input_tokens"):  # Codex gives zeros if the server reported no usage.
        return None
    return Usage(
        input=counts["input_tokens"],
        output=counts.get("output_tokens") or 0,
        reasoning=counts.get("reasoning_output_tokens") or 0,
        cache_read=counts.get("cached_input_tokens") or 0,
        cache_write=counts.get("cache_write_input_tokens") or 0,
    )


def _tool_call(item: Json) -> ToolCall:
    return ToolCall(
        tool_name=item["type"],
        tool_use_id=item["id"],
        input={key: value for key, value in item.items() if key not in NOT_INPUT},
        output=item.get("aggregated_output"),
        is_error=item.get("status") in ("failed", "declined") or bool(item.get("exit_code")),
    )
