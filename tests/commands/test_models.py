import os
import re

import pytest

from proctor.providers import transport
from tests.fake import Act, error
from tests.support import KEY


def test_the_list_has_prices_and_says_which_keys_are_set(work):
    work.model("fake-batch", batch=True, api_key_env="UNSET_KEY")
    out = work.proctor("models", "FAKE").out
    assert re.search(r"fake +openai +set +2 +10\n", out)
    assert re.search(r"fake-batch +openai +needs UNSET_KEY +1 +5\n", out)
    assert KEY not in out
    assert "baseline" not in out
    work.model("broken", pricing="free")
    result = work.proctor("models")
    assert (result.code, "search-baseline" in result.out) == (1, True)
    assert "config broken" in result.err


def test_a_check_is_one_small_direct_request(work):
    work.model(batch=True)
    work.fake.plays(Act("OK"))
    result = work.proctor("models", "check", "fake")
    (seen,) = work.fake.requests
    assert (result.code, work.fake.jobs) == (0, {})
    assert len(seen.prompt) < 40
    assert "1000 tokens in, 300 out: $0.004400" in result.out


@pytest.mark.parametrize(
    ("act", "explanation"),
    [
        (error(401), "FAKE_KEY"),
        (error(404), "model_name"),
        (error(429), "rate limit"),
        (error(500), "retry"),
    ],
)
def test_a_check_explains_a_failure_and_does_not_retry(work, act, explanation):
    work.fake.plays(act)
    result = work.proctor("models", "check", "fake")
    assert (result.code, len(work.fake.requests)) == (1, 1)
    assert explanation in result.err


@pytest.mark.parametrize(
    ("variable", "value"), [("ALL_PROXY", "ftp://127.0.0.1"), ("SSL_CERT_FILE", "gone.pem")]
)
def test_a_network_setting_that_cannot_work_is_named(work, variable, value):
    work.model(base_url=work.fake.url.replace("http:", "https:"))
    os.environ[variable] = value
    transport.tls.cache_clear()
    assert variable in work.proctor("models", "check", "fake").err
    assert variable in work.run().err
    assert not work.fake.requests


@pytest.mark.parametrize("headers", [{"x-title": "Café"}, {"x-title": " "}, {"x title": "a"}])
def test_a_header_that_cannot_be_sent_is_no_outage(work, headers):
    work.model(extra_headers=headers)
    assert "cannot carry extra_headers.x" in work.run().err
    assert not work.out.exists()


def test_a_check_of_a_replay_config_reads_its_file(work):
    work.model(provider="replay", file="r.jsonl", base_url=None, api_key_env=None)
    work.write("r.jsonl", {"task_id": "mirror", "text": "[[1]]"})
    assert work.proctor("models", "check", "fake").code == 0
    work.write("r.jsonl", {"task_id": "mirror"})
    assert "text is missing" in work.proctor("models", "check", "fake").err
