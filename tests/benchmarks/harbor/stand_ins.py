"""A cloud and two agents, which Harbor loads by their import paths."""

import asyncio
import os
import shlex
from pathlib import Path
from subprocess import PIPE

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.models.model_api_format import ModelApiFormat
from openai import AsyncOpenAI

from tests.benchmarks.harbor.support import IMAGE

CHAT = ModelConnectionSpec(supported_api_formats=[ModelApiFormat.OPENAI_CHAT_COMPLETIONS])
LOOP = r"""
turns='{"role": "user", "content": "Go."}'
while true; do
    body="{\"model\": \"$MODEL\", \"messages\": [$turns]}"
    [[ $OPENAI_BASE_URL =~ //(.*):([0-9]+)(.*) ]]
    exec 3<> "/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}"
    printf '%s\r\n' "POST ${BASH_REMATCH[3]}/chat/completions HTTP/1.0" \
        "Authorization: Bearer $KEY" "Content-Length: ${#body}" "" >&3
    printf %s "$body" >&3
    [[ $(cat <&3) =~ \"content\":\ ?\"([^\"]*)\" ]] || exit 1
    turns+=", {\"role\": \"assistant\", \"content\": \"${BASH_REMATCH[1]}\"}"
    eval "${BASH_REMATCH[1]}"
done
"""


class Cloud(BaseEnvironment):
    """Sandboxes with no mounts, no label and a random host name, behind a key and a region.

    A sandbox's network policy is only written to /policy. If $CLOUD_FAULT names a file, the next
    command that contains that file's text runs, and its answer is lost.
    """

    capabilities = EnvironmentCapabilities(disable_internet=True, dynamic_network_policy=True)

    def __init__(self, region, **arguments):
        super().__init__(**arguments)

    @staticmethod
    def type():
        return "cloud"

    @classmethod
    def preflight(cls, kwargs=None):
        if "CLOUD_KEY" not in os.environ:
            raise SystemExit("Set CLOUD_KEY.")

    def _validate_definition(self):
        pass

    async def _call(self, *arguments, check=True):
        self.preflight()
        process = await asyncio.create_subprocess_exec(
            "podman", *map(str, arguments), stdout=PIPE, stderr=PIPE
        )
        out, err = await process.communicate()
        if process.returncode and (check or err.startswith(b"Error:")):
            raise ConnectionError(err.decode())
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)

    async def start(self, force_build):
        options = ["--detach", "--network=none", "--stop-signal=KILL", "--name", self.session_id]
        await self._call("run", *options, IMAGE, "sleep", "infinity")
        await self.ensure_dirs(self._mount_targets())

    async def stop(self, delete):
        await self._call("rm", "--force", "--ignore", self.session_id)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        options = [f"--env={name}={text}" for name, text in (self._merge_env(env) or {}).items()]
        ran = await self._call(
            "exec", *options, self.session_id, "bash", "-c", command, check=False
        )
        fault = Path(os.environ["CLOUD_FAULT"])
        if fault.exists() and fault.read_text() in command:
            fault.unlink()
            raise ConnectionError("The connection was reset.")
        return ran

    async def upload_file(self, source_path, target_path):
        await self._call("cp", source_path, f"{self.session_id}:{target_path}")

    async def upload_dir(self, source_dir, target_dir):
        await self.upload_file(f"{source_dir}/.", target_dir)

    async def download_file(self, source_path, target_path):
        await self._call("cp", f"{self.session_id}:{source_path}", target_path)

    async def download_dir(self, source_dir, target_dir):
        await self.download_file(f"{source_dir}/.", target_dir)

    async def _apply_network_policy(self, network_policy):
        await self.exec(f"echo {network_policy.network_mode.value} > /policy")


class Installed(BaseInstalledAgent):
    """A shell script that runs each reply. Like many agents, it copies a token from the host."""

    capabilities = AgentCapabilities(base_url=True)
    MODEL_CONNECTION = CHAT

    @staticmethod
    def name():
        return "installed"

    async def install(self, environment):
        await self._upload_config_text(
            environment,
            content=f"KEY={self.model_connection.api_key}\n{LOOP}",
            remote_path="/installed-agent/loop",
            filename="loop",
        )

    async def run(self, instruction, environment, context):
        model = shlex.quote(self.model_connection.model_id)
        variables = {**self.model_connection.env, "LOGIN": self._get_env("AGENT_LOGIN") or "none"}
        command = f": {self.model_connection.api_key}; MODEL={model} bash /installed-agent/loop"
        await self.exec_as_agent(environment, command, env=variables)


class OnHost(BaseAgent):
    """Asks from this machine, and runs each reply in the sandbox."""

    capabilities = AgentCapabilities(base_url=True)
    MODEL_CONNECTION = CHAT

    @staticmethod
    def name():
        return "on-host"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        connection = self.model_connection
        turns = [{"role": "user", "content": "Go."}]
        async with AsyncOpenAI(
            base_url=connection.execution_base_url, api_key=connection.api_key
        ) as client:
            while turns[-1]["content"] != "exit":
                reply = await client.chat.completions.create(
                    model=connection.model_id, messages=turns
                )
                turns.append({"role": "assistant", "content": reply.choices[0].message.content})
                await environment.exec(turns[-1]["content"])
