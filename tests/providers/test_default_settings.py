"""What `--model PROVIDER/NAME` sends, and what happens when a server refuses it."""

import json
import os

import pytest

from proctor.config.catalog import Catalog
from proctor.config.kwargs import OUTPUT_CAPS
from proctor.config.matrix import expand
from proctor.config.settings import ConfigFiles, Derived, Matrix, RunSettings
from proctor.core.replies import Usage
from tests.fake import Act, error

pytestmark = pytest.mark.grid

KEYED = ("--set", "api_key_env=FAKE_KEY")
HOSTED = ["openai/new", "openai/gpt-7", "anthropic/new", "gemini/new", "bedrock/new", "groq/new"]


def run(work, model, *flags, tasks=2):
    place = ("--data_dir", work.tasks(tasks), "--save_submission_dir", work.out)
    named = ("--model", model, "--base-url", work.fake.url)
    return work.proctor("run", *named, *place, "--max-concurrency", 1, *flags)


def cap_of(seen):
    body = seen.body
    fields = body | body.get("inferenceConfig", {}) | body.get("generationConfig", {})
    caps = [fields[key] for key in (*OUTPUT_CAPS, "maxTokens", "maxOutputTokens") if key in fields]
    assert len(caps) <= 1
    return caps[0] if caps else None


def is_streamed(seen):
    return bool(seen.body.get("stream") or seen.path.endswith(("alt=sse", "-stream")))


def refuses_above(limit, wording, status=400):
    def script(seen):
        cap = cap_of(seen) or 0
        if cap <= limit:
            return Act()
        return error(status, wording.format(cap=cap, total=cap + 700))

    return script


@pytest.mark.parametrize("model", HOSTED)
def test_a_hosted_model_is_streamed_with_a_generous_cap(work, model):
    assert run(work, model, *KEYED).code == 0
    assert {(cap_of(seen), is_streamed(seen)) for seen in work.fake.requests} == {(128_000, True)}


@pytest.mark.parametrize(
    ("model", "cap", "api_type"),
    [
        ("openai/gpt-4o-mini", 16_384, "chat_completions"),
        ("openai/gpt-4.1", 32_768, "chat_completions"),
        ("openai/gpt-5.2", 128_000, "chat_completions"),
        ("openai/gpt-5.2-pro", 128_000, "responses"),
        ("openai/o3-pro", 100_000, "responses"),
        ("openai/gpt-5.6-sol", 128_000, "responses"),
        ("azure/gpt-6.3-astra", 128_000, "responses"),
        ("openrouter/openai/gpt-6.3-astra", 128_000, "chat_completions"),
        ("anthropic/claude-opus-4-1-20250805", 32_000, "chat_completions"),
        ("anthropic/claude-opus-4-6", 128_000, "chat_completions"),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", 64_000, "chat_completions"),
        ("gemini/gemini-3.5-flash", 65_536, "chat_completions"),
        ("groq/openai/gpt-oss-120b", 65_536, "chat_completions"),
    ],
)
def test_a_known_model_gets_its_own_cap_and_api(work, model, cap, api_type):
    config = Catalog(ConfigFiles()).config(model, {"base_url": work.fake.url})
    assert (config.max_output_tokens, config.api_type) == (cap, api_type)


@pytest.mark.parametrize(
    ("setting", "cap"),
    [("max_tokens=900", 900), ("extra_body.max_tokens=900", 900), ("max_tokens=null", None)],
)
def test_the_users_own_settings_win(work, setting, cap):
    assert run(work, "groq/new", "--set", setting, "--set", "stream=false").code == 0
    assert {(cap_of(seen), is_streamed(seen)) for seen in work.fake.requests} == {(cap, False)}


def test_a_config_in_a_file_gets_no_defaults(work):
    work.model(model_name="gpt-6-sol", max_tokens=None)
    assert work.run("--limit", 1).code == 0
    assert {tuple(seen.body) for seen in work.fake.requests} == {("model", "messages")}


def test_a_preset_gets_no_setting_that_shapes_replies(work):
    models = ["openai/gpt-6-sol", "anthropic/claude-opus-5"]
    settings = RunSettings(options={"preset": "arc-prize"})
    runs = expand(settings, Matrix(model=models), Derived(), as_matrix=True)
    openai, anthropic = (one.config for one in runs.values())
    assert (openai.params, openai.api_type) == ({}, "chat_completions")
    assert anthropic.params == {"max_tokens": 32_000}


@pytest.mark.parametrize("model", HOSTED)
def test_a_refused_cap_is_lowered_once_on_every_wire(work, model):
    work.fake.script = refuses_above(9000, "max_tokens is {cap}, but the model allows 9000.")
    assert run(work, model, *KEYED).code == 0
    assert [*map(cap_of, work.fake.requests)] == [128_000, 9000, 9000, 9000, 9000]


@pytest.mark.parametrize(
    ("wording", "limit", "sent"),
    [
        ("max_tokens: {cap} > 64000, the most output tokens for model-4-5-20251101", 64000, 64000),
        ("The valid range of max_tokens is [1, 8192]", 8192, 8192),
        ("`max_completion_tokens` must be less than or equal to `32,768`", 32768, 32768),
        ("maxOutputTokens is {cap}; the range is 1 (inclusive) to 8193 (exclusive)", 8192, 8192),
        ("The maximum tokens you requested exceeds the model limit of 10000.", 10000, 10000),
        ("max_tokens is too large", 20000, 16000),
        ("Unknown parameter: max_tokens", 0, None),
        # The prompt has 700 tokens.
        (
            "This endpoint's maximum context length is 32768 tokens. You requested about {total} "
            "tokens (700 of text input, {cap} in the output).",
            32068,
            32068,
        ),
        ("input length and `max_tokens` exceed context limit: 700 + {cap} > 50000", 49300, 49300),
        (
            "`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 700 `inputs` tokens and "
            "{cap} `max_new_tokens`",
            7493,
            7493,
        ),
        (
            "Request too large on tokens per minute (TPM): Limit 30000, Requested {total}",
            29300,
            29300,
        ),
        ("max_tokens={cap} cannot be greater than max_model_len=4096.", 3396, None),
    ],
)
def test_the_largest_cap_that_the_server_takes_is_found(work, wording, limit, sent):
    work.fake.script = refuses_above(limit, wording)
    assert run(work, "together/new", *KEYED).code == 0
    assert [*map(cap_of, work.fake.answered)] == [sent] * 4


@pytest.mark.parametrize("server", ["vllm", "llama.cpp", "ollama"])
def test_a_local_server_with_a_small_context_is_left_to_fill_it(work, server):
    wording = "The maximum context length is 4096 tokens, and {cap} output tokens exceed it"
    work.fake.script = refuses_above(3396, wording)
    assert run(work, f"{server}/smol").code == 0
    assert [*map(cap_of, work.fake.requests)] == [128_000, None, None, None, None]


def test_a_cap_that_was_fitted_to_a_long_prompt_is_not_kept(work):
    long = error(
        400, "input length and `max_tokens` exceed context limit: 199000 + 128000 > 200000"
    )
    work.fake.plays(long, Act())
    assert run(work, "anthropic/new", tasks=1).code == 0
    assert [*map(cap_of, work.fake.requests)] == [128_000, 1000, 128_000]


def test_a_prompt_that_leaves_no_room_is_too_long(work):
    work.fake.plays(
        error(400, "input length and `max_tokens` exceed context limit: 9000 + 128000 > 8000")
    )
    run(work, "anthropic/new", "--logs-base-dir", "logs/fake", tasks=1)
    assert [*map(cap_of, work.fake.requests)] == [128_000, 128_000]
    assert "too long" in json.dumps(work.log("t000"))


@pytest.fixture
def quick_jobs(work, monkeypatch):
    monkeypatch.setattr("proctor.calls.jobs.batcher.LINGER", 0.01)
    work.write("provider_config.yml", "defaults: {poll_interval: 0.01, rate_limit_patience: 0.05}")


@pytest.mark.parametrize("model", ["openai/new", "anthropic/new", "gemini/new"])
def test_a_cap_that_a_batch_refuses_is_lowered(work, quick_jobs, model):
    work.fake.script = refuses_above(9000, "max_tokens is {cap}, but the model allows 9000.")
    assert run(work, model, *KEYED, "--set", "batch=true").code == 0
    assert [*map(cap_of, work.fake.requests)] == [128_000] * 2 + [9000] * 4
    results = work.score()
    assert (results["replies"], results["lost_calls"]) == (4, 0)


def test_a_cap_that_a_background_request_refuses_is_lowered(work, quick_jobs):
    refusals = [error(400, "max_output_tokens is too large. The model allows 9000.")]
    work.fake.control = lambda route: refusals.pop() if refusals else None
    assert run(work, "openai/gpt-7", *KEYED, "--set", "background=true").code == 0
    assert [*map(cap_of, work.fake.requests)] == [9000] * 4
    assert work.score()["lost_calls"] == 0


def test_a_resume_lowers_a_cap_that_an_earlier_runs_batch_refused(work, quick_jobs):
    work.fake.script = refuses_above(9000, "max_tokens is {cap}, but the model allows 9000.")
    flags = (*KEYED, "--set", "batch=true")
    work.fake.control = lambda route: error(401, "Bad key") if "poll" in route else None
    assert run(work, "anthropic/new", *flags, tasks=1).code == 1
    work.fake.control = lambda route: None
    assert run(work, "anthropic/new", *flags, tasks=1).code == 0
    assert [*map(cap_of, work.fake.answered)] == [9000] * 2


def test_a_cap_that_the_user_set_is_never_lowered(work):
    work.fake.script = refuses_above(9000, "max_tokens is {cap}, but the model allows 9000.")
    assert run(work, "groq/new", "--set", "max_tokens=20000").code == 1
    assert {*map(cap_of, work.fake.requests)} == {20_000}


def test_a_cap_is_not_lowered_to_fit_the_last_of_the_credit(work):
    work.fake.script = refuses_above(3000, "Lower max_tokens: you can only afford 3000", status=402)
    result = run(work, "openrouter/new", *KEYED)
    assert result.code == 1 and "out of credit" in result.out + result.err
    assert not work.fake.answered


def test_a_refusal_takes_nothing_from_the_spend_cap(work):
    work.fake.script = refuses_above(9000, "max_tokens is {cap}, but the model allows 9000.")
    prices = ("--set", "pricing.input=1", "--set", "pricing.output=10")  # $1.28 at the worst.
    assert run(work, "groq/new", *prices, "--max-cost", 1.5).code == 0


@pytest.mark.parametrize("model", HOSTED)
def test_a_model_that_cannot_stream_is_asked_plainly(work, model):
    refusal = error(400, "This model does not support streaming.")
    work.fake.script = lambda seen: refusal if is_streamed(seen) else Act()
    assert run(work, model, *KEYED).code == 0
    assert [*map(is_streamed, work.fake.requests)] == [True, False, False, False, False]


@pytest.mark.parametrize("status", [400, 404])
def test_a_config_on_the_wrong_api_is_told_the_cure(work, status):
    work.fake.plays(error(status, "Function tools need v1/responses with this model."))
    result = work.run("--limit", 1)
    assert result.code == 1 and "api_type: responses" in " ".join((result.out + result.err).split())


def without_defaults(model):
    """Return the flags that record the settings of a release that had fewer defaults."""
    cap = "max_tokens=32000" if "anthropic" in model else "max_tokens=null"
    return ("--set", cap, "--set", "api_type=chat_completions", "--set", "stream=null")


@pytest.mark.parametrize("model", HOSTED)
def test_a_stored_run_resumes_with_the_settings_that_it_recorded(work, model):
    assert run(work, model, *KEYED, *without_defaults(model), "--limit", 1).code == 0
    manifest = work.out / ".proctor/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"overrides": {}}))
    assert run(work, model, *KEYED).code == 0
    assert len(work.fake.requests) == 4
    assert len({(seen.path, cap_of(seen), is_streamed(seen)) for seen in work.fake.requests}) == 1


def test_leaving_out_a_cap_that_was_set_is_another_experiment(work):
    assert run(work, "groq/new", "--set", "max_output_tokens=900", "--limit", 1).code == 0
    assert "max_output_tokens was 900" in run(work, "groq/new").err


@pytest.mark.parametrize("key", ["api_key_env=FAKE_KEY", "extra_headers.x-api-key=secret"])
def test_a_server_that_needs_a_key_is_not_taken_to_be_free(work, key):
    work.fake.plays(Act(usage=Usage(input=1000, output=1000)))
    refused = run(work, "vllm/smol", "--set", key, "--max-cost", 0.05)
    assert refused.code == 1 and "Add its pricing" in refused.err and not work.fake.requests
    assert "$0.00" not in run(work, "vllm/smol", "--set", key).out


@pytest.mark.parametrize("config", [(), ("vllm/smol",)])
def test_repricing_does_not_take_a_server_that_needed_a_key_to_be_free(work, config):
    work.fake.script = lambda seen: Act(usage=Usage(input=1000, output=1000))
    assert run(work, "vllm/smol", *KEYED, tasks=1).code == 0
    assert work.score("--reprice", *config)["total_cost"] is None
    work.write("provider_config.yml", "vllm: {pricing: {input: 1, output: 4}}")
    assert work.score("--reprice", *config)["total_cost"] == pytest.approx(2 * 0.005)


def test_repricing_keeps_a_server_that_needed_no_key_free(work):
    assert run(work, "vllm/smol", tasks=1).code == 0
    assert work.score("--reprice")["total_cost"] == 0


def test_a_price_of_zero_that_the_user_gave_holds_with_a_key(work):
    work.write("provider_config.yml", "vllm: {pricing: {input: 0, output: 0}}")
    assert run(work, "vllm/smol", *KEYED, "--max-cost", 0.05).code == 0


def test_a_model_that_is_to_shut_down_says_when(work):
    os.environ["OPENAI_API_KEY"] = "dummy"
    process = work.spawn("run", "--config", "gpt-4o-2024-11-20", "--dry-run")
    assert "gpt-4o-2024-11-20 is 2027-01-14" in process.communicate(timeout=100)[0]
