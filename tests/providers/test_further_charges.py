"""What vendors bill beyond a reply's input and output tokens."""

import pytest

from proctor.config.catalog import Catalog
from proctor.config.listed_prices import listed_pricing
from proctor.config.settings import ConfigFiles
from proctor.core.replies import Usage
from proctor.providers.usage import chat_usage
from tests.fake import Act
from tests.fake.formats import Messages, Responses
from tests.providers.test_wires import complete

OWN = {"input_tokens": 200, "output_tokens": 10}
OWN_COST = (200 * 2 + 10 * 10) / 1e6


def run_with(work, body, **entry):
    """Return the cost and the input tokens of one reply, as the run saved them."""
    work.model(**entry)
    work.fake.plays(Act(body=body))
    assert work.run("--data_dir", work.tasks(1), "--num_attempts", 1).code == 0
    metadata = work.attempts()[0]["metadata"]
    if metadata["cost"]["total_cost"]:  # At the same prices, repricing must lose no fee.
        repriced = work.score("--reprice")["total_cost"]
        assert repriced == pytest.approx(metadata["cost"]["total_cost"])
    return metadata["cost"]["total_cost"], metadata["usage"]["prompt_tokens"]


def from_anthropic(work, **usage):
    return run_with(work, Messages().body(Act()) | {"usage": OWN | usage}, wire="messages")


def test_compaction_is_counted_and_charged(work):
    compaction = {"type": "compaction", "input_tokens": 50_000, "output_tokens": 100}
    cost, tokens = from_anthropic(work, iterations=[compaction, OWN | {"type": "message"}])
    assert (cost, tokens) == (pytest.approx(OWN_COST + 0.101), 50_200)


def advice(model):
    return {"type": "advisor_message", "model": model, "input_tokens": 3000, "output_tokens": 40}


def test_an_advisor_is_charged_at_its_own_prices(work):
    advisor = listed_pricing("anthropic", "claude-opus-4-8").cost(Usage(input=3000, output=40))
    cost, tokens = from_anthropic(work, iterations=[advice("claude-opus-4-8")])
    assert (cost, tokens) == (pytest.approx(OWN_COST + advisor.total), 3200)


def test_an_advisor_with_no_price_leaves_the_cost_unknown(work):
    from_anthropic(work, iterations=[advice("unheard-of")])
    assert "unknown" in work.score()["printed"].out


def test_each_of_anthropics_searches_costs_a_cent(work):
    cost, _ = from_anthropic(work, server_tool_use={"web_search_requests": 3})
    assert cost == pytest.approx(OWN_COST + 0.03)


def test_repricing_changes_the_price_of_the_tokens_and_keeps_the_fees(work):
    from_anthropic(work, server_tool_use={"web_search_requests": 3})
    work.model(wire="messages", pricing={"input": 4, "output": 20})
    assert work.score("--reprice")["total_cost"] == pytest.approx(2 * OWN_COST + 0.03)


def test_each_of_openais_searches_costs_a_cent(work):
    body = Responses().body(Act()) | {"usage": OWN}
    for action in ("search", "open_page", "search"):
        body["output"].append({"type": "web_search_call", "action": {"type": action}})
    cost, _ = run_with(work, body, wire="responses")
    assert cost == pytest.approx(OWN_COST + 0.02)


def test_a_write_to_the_one_hour_cache_costs_twice_the_input(work):
    kinds = {"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 400}
    cost, _ = from_anthropic(work, cache_creation_input_tokens=1400, cache_creation=kinds)
    assert cost == pytest.approx(OWN_COST + (1000 * 4 + 400 * 2.5) / 1e6)


def test_the_worst_case_allows_for_the_one_hour_cache(work):
    work.model(wire="messages", cache_control={"type": "ephemeral", "ttl": "1h"})
    assert Catalog(ConfigFiles()).config("fake").prices(None).worst_case(1_000_000, 0) == 4


@pytest.mark.parametrize(("edit", "code"), [("compact_20260112", 1), ("clear_tool_uses", 0)])
def test_a_spend_cap_refuses_compaction_which_it_cannot_bound(work, edit, code):
    work.model(wire="messages", context_management={"edits": [{"type": edit}]})
    result = work.run("--limit", 1, "--max-cost", 5)
    assert result.code == code and ("context_management" in result.err) == bool(code)


@pytest.mark.parametrize("field", ["num_cached_tokens", "prompt_cache_hit_tokens"])
def test_cached_tokens_are_read_under_each_vendors_name(field):
    usage = chat_usage({"prompt_tokens": 90, "completion_tokens": 5, field: 64})
    assert usage == Usage(input=90, output=5, cache_read=64)


def test_groqs_own_place_for_a_streams_usage_is_read(work):
    counts = {"prompt_tokens": 21, "completion_tokens": 8}
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
    chunk = {"choices": [choice], "x_groq": {"usage": counts}}
    reply = complete(work, Act(events=[chunk]), stream=True)
    assert reply.usage == Usage(input=21, output=8)
