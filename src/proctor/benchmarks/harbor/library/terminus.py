"""Harbor's Terminus 2, with a clock and a budget that a replay reads in the same way."""

from typing import Any

import litellm
from harbor.agents.terminus_2 import Terminus2
from harbor.models.model_api_format import ModelApiFormat
from harbor.models.trial.config import AgentConfig
from harbor.models.trial.error_policy import policy_for

from proctor.benchmarks.harbor.library.allowance import PATIENCE, allowance, format_of
from proctor.core.errors import ProctorError, clip
from proctor.core.files import Json
from proctor.core.gateway import Address

litellm.disable_hf_tokenizer_download = True
litellm.suppress_debug_info = True

FIRST_PROMPT_SECONDS = 1.0


def config(address: Address, given: Json) -> Any:
    """Return the config of a Terminus that asks the gateway for the main model."""
    model = address.models["main"]
    provider, api = format_of(address)
    options: dict[str, Any] = {
        "api_base": address.environment[f"{provider.upper()}_BASE_URL"],
        "use_responses_api": api == ModelApiFormat.OPENAI_RESPONSES,
        "llm_kwargs": {"api_key": address.key, "timeout": PATIENCE},
        "record_terminal_session": False,
    }
    if model.context_window:
        options["model_info"] = {"max_input_tokens": model.context_window}
    return AgentConfig(
        import_path=f"{__name__}:Terminus",
        model_name=f"{provider}/{model.name}",
        kwargs=given | options,
    )


class Terminus(Terminus2):
    async def setup(self, environment: Any) -> None:
        environment.drops_output = True  # What an installer prints varies, so a rebuild would too.
        try:
            await super().setup(environment)
        finally:
            environment.drops_output = False
        await environment.pause(FIRST_PROMPT_SECONDS)

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        try:
            await super().run(instruction, environment, context)
        except Exception as error:
            # Harbor would go on to the verifier, and a resume could not continue the agent.
            if not (environment.failure or policy_for(type(error).__name__).has_valid_reward):
                environment.failure = ProctorError(f"The agent failed: {clip(str(error), 400)}")
            raise

    async def _check_proactive_summarization(self, *arguments: Any) -> Any:
        _check_allowance()  # A summary is three requests.
        return await super()._check_proactive_summarization(*arguments)

    async def _query_llm(self, chat: Any, *arguments: Any, **options: Any) -> Any:
        _check_allowance()
        chat.reset_response_chain()  # The provider may have dropped its copy before a resume.
        return await super()._query_llm(chat, *arguments, **options)

    async def _execute_commands(self, commands: list[Any], session: Any) -> Any:
        left = allowance.get()
        for command in commands:
            left.check_time()
            await session.send_keys(command.keystrokes)
            seconds = max(min(command.duration_sec, left.deadline - left.seconds), 0)
            await session.environment.pause(seconds)
            left.worked += seconds
        return await super()._execute_commands([], session)


def _check_allowance() -> None:
    allowance.get().check_time()
    allowance.get().check_cost()
