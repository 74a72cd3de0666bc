import os
import random

import pytest

from proctor.config.catalog import Catalog
from proctor.config.pricing import Pricing
from proctor.config.settings import ConfigFiles
from proctor.core.errors import ProctorError
from proctor.core.replies import Usage

ENTRY = """\
models:
  - name: mine
    model_name: m
    provider: openai
    pricing: {date: 2026-01-02, input: 1, output: 2}
"""


def load(name="mine", **files):
    return Catalog(ConfigFiles(**files)).config(name)


def test_each_layer_is_laid_over_the_one_before(work):
    def layer(path, model):
        return work.write(
            path, ENTRY.replace("mine", "random-baseline").replace(": m\n", f": {model}\n")
        )

    assert load("random-baseline").provider == "random"
    layer("models.yml", "public")
    assert load("random-baseline").model_name == "public"
    layer("models_private.yml", "private")
    assert load("random-baseline").model_name == "private"
    assert load("random-baseline", models_file=[layer("x.yml", "flag")]).model_name == "flag"
    assert load("search-baseline").provider == "search"


def test_the_shell_beats_a_named_env_file_which_beats_dot_env(work):
    work.write(".env", '\ufeffA=file\r\n\r\n# note\r\nexport B="file"\r\nC=file\r\n')
    os.environ["A"] = "shell"
    load("fake", env_file=[work.write("other.env", "A=flag\nB=flag".encode("utf-16"))])
    assert [os.environ[name] for name in "ABC"] == ["shell", "flag", "file"]


def test_other_keys_are_gathered_and_explicit_kwargs_win(work):
    extra = (
        "    top_p: 1e-3\n    seed: 1\n    stream: 'false'\n    kwargs: {seed: 2, max_tokens: '9'}"
    )
    work.write("models.yml", ENTRY.replace("openai", "Google").replace("1,", '"1.5",') + extra)
    config = load()
    assert config.kwargs == {"top_p": 0.001, "seed": 2, "stream": False, "max_tokens": 9}
    assert (config.provider, config.pricing.input) == ("gemini", 1.5)
    assert config.pricing.date == "2026-01-02"


def test_provider_settings_merge_key_by_key(work):
    work.write("models.yml", ENTRY.replace("openai", "gemini"))
    rows = "defaults: {request_timeout: 5, reasoning_timeout: 6}\ngoogle: {rate: 7, period: 1}"
    work.write("provider_config.yml", rows)
    config = load()
    assert (config.limit.rate, config.timeout, config.endpoint.api) == (7, 5, "gemini")
    work.model(wire="gemini", thinking_config={"thinking_budget": 9})
    assert (load("fake").timeout, load("fake").limit.rate) == (6, 7)


def test_a_local_server_needs_no_key_or_price_and_inherits_neither_key_nor_rate(work):
    os.environ["OPENAI_API_KEY"] = "for-the-vendor-only"
    work.model(api_key_env=None, pricing=None)
    assert load("fake").limit.period == 0
    assert work.run("--limit", 1).code == 0
    assert "vendor" not in str(work.fake.requests[0].headers)
    assert work.score()["total_cost"] is None


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("models.yml", ENTRY.replace("mine", "mien"), "Did you mean mien"),
        ("models.yml", ENTRY.replace("openai", "opnai"), "Did you mean openai"),
        ("models.yml", ENTRY.replace("input", "inptu"), "pricing.inptu .* Did you mean input"),
        (
            "models.yml",
            ENTRY.replace("1,", "$1,"),
            r"models.yml, config mine: pricing.input .*'\$1'",
        ),
        ("models.yml", ENTRY.replace("pricing", "prices"), "write prices as pricing"),
        ("models.yml", ENTRY.replace("model_name", "Model-Name"), "write Model-Name as model_name"),
        ("models.yml", ENTRY + "    provider: gemini", "line 6: the key provider appears twice"),
        ("models.yml", ENTRY + "\tstream: true", "models.yml, line 6"),
        ("models.yml", ENTRY + "    api_key: sk-secret", "move api_key to .env"),
        ("models.yml", ENTRY + "    api_key_env: sk-secret", "not the key itself"),
        ("models.yml", ENTRY + "    base_url: localhost:8000", "whole address"),
        ("models.yml", ENTRY + "    timeout: 0", "timeout should be a number of seconds"),
        ("models.yml", ENTRY + "    extra_body: {max_tokens: 8k}", "max_tokens should be"),
        ("models.yml", "name: mine", "should start with `models:`"),
        ("models.yml", b"caf\xe9", "Save it as UTF-8"),
        ("models.yml", "[" * 5000, "levels"),
        ("models.yml", "a: &a [*a]", "levels"),
        (
            "models.yml",
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)),
            "aliases",
        ),
        ("provider_config.yml", "openai: {rate: 5}", "both rate and period"),
        ("provider_config.yml", "openai: {rate: 0, period: 1}", "provider openai: rate should be"),
        ("provider_config.yml", "openai: {rat: 5}", "Did you mean rate"),
        ("provider_config.yml", "```yaml\nopenai:\n```", "line 1: .* Take off the code fence"),
        (".env", "A=1\n\nB='sk-secret", r"\.env, line 3"),
    ],
    ids=range(23),
)
def test_a_bad_file_names_the_place_and_the_cure(work, name, content, complaint):
    work.write("models.yml", ENTRY)
    work.write(name, content)
    with pytest.raises(ProctorError, match=complaint) as caught:
        load()
    assert "sk-secret" not in str(caught.value)


def test_one_bad_entry_blocks_no_other(work):
    work.write("models.yml", ENTRY + "  - {name: bad, pricing: 3}")
    assert load().name == "mine"


def test_cache_rates_and_tiers():
    tier = {"above": 1000, "input": 4, "output": 20}
    pricing = Pricing(input=2, cached_input=0.5, cache_write=3, output=10, tiers=[tier])
    usage = Usage(input=1000, cache_read=500, cache_write=100, output=30, reasoning=20)
    assert dict(pricing.cost(usage)) == pytest.approx(
        {"input": (800 + 250 + 300) / 1e6, "output": 100 / 1e6, "reasoning": 200 / 1e6}
    )
    assert pricing.cost(usage + Usage(input=1)).total == pytest.approx((4004 + 600) / 1e6)


def test_no_usage_within_a_requests_bounds_costs_more_than_its_worst_case():
    dice = random.Random(0)

    def rates():
        return {
            key: dice.uniform(0, 9) for key in ("input", "output", "cached_input", "cache_write")
        }

    for _ in range(500):
        pricing = Pricing(**rates(), tiers=[rates() | {"above": dice.randint(0, 99)} for _ in "ab"])
        fresh, read, write, visible, reasoning = (dice.randint(0, 40) for _ in range(5))
        prompt, output = fresh + read + write, visible + reasoning
        usage = Usage(
            input=prompt, cache_read=read, cache_write=write, output=output, reasoning=reasoning
        )
        worst = pricing.worst_case(prompt + dice.randint(0, 9), output)
        assert 0 <= pricing.cost(usage).total <= worst + 1e-15


def test_a_name_given_to_two_configs_is_refused_and_blocks_no_other(work):
    entry = ENTRY.removeprefix("models:\n")
    copies = entry.replace("mine", "copied") * 2
    work.write("models.yml", ENTRY + copies + entry + "    temperature: 1")
    with pytest.raises(ProctorError, match=r"models\.yml: entries 1 and 4 are both named mine"):
        load()
    assert load("copied").name == "copied"
    assert load(models_file=[work.write("later.yml", ENTRY)]).kwargs == {}


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("open_ai: {rate: 5, period: 1}", "provider open_ai: .* Did you mean openai"),
        ("default: {request_timeout: 5}", "Did you mean defaults"),
        ("google: {capacity: 2}\nGemini: {capacity: 3}", "google and Gemini are one provider"),
        ("openai: {capacity: 2}\nopenai: {capacity: 3}", "line 2: the key openai appears twice"),
        ("openai: {<<: {capacity: 2, capacity: 3}}", "the key capacity appears twice"),
    ],
)
def test_a_provider_row_that_would_be_ignored_is_refused(work, rows, complaint):
    work.write("provider_config.yml", rows)
    with pytest.raises(ProctorError, match=complaint):
        load("fake")


@pytest.mark.parametrize(
    ("provider", "rows", "warning"),
    [
        ("openai2", "openai2: {base_url: 'http://127.0.0.1:1/v1'}", ""),
        ("openai", "lab: {base_url: 'http://127.0.0.1:1/v1'}", ""),
        ("openai", "open_ai: {base_url: 'http://127.0.0.1:1/v1'}", "Did you mean openai?"),
        ("openai", "claude: {rate: 5, period: 1}", "provider claude: no entry"),
    ],
)
def test_a_new_provider_row_works_and_a_doubtful_one_warns(work, caplog, provider, rows, warning):
    work.write("models.yml", ENTRY.replace("openai", provider))
    work.write("provider_config.yml", rows)
    assert load().provider == provider
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


def test_a_key_that_overrides_a_merged_one_is_no_repeat(work):
    nested = "    metadata: {a: &a {<<: {seed: 1}, seed: 2}}\n    kwargs: {<<: *a}"
    work.write("models.yml", ENTRY + nested)
    assert load().kwargs["seed"] == 2
