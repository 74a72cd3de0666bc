"""The connections under the SDKs: failed streams, proxies, redirects and certificates."""

import asyncio
import contextlib
import gc
import gzip
import json
import shutil
import ssl
import subprocess
import threading

import pytest

from proctor.config.catalog import Catalog
from proctor.config.settings import ConfigFiles
from proctor.providers import connect, transport
from proctor.providers.base import Request, TryAgain
from tests.fake import Act, Fake
from tests.fake.formats import Chat, Gemini, Messages, Responses
from tests.providers.test_wires import HELLO, complete
from tests.support import every_wire, until

FORMATS = {"chat": Chat, "responses": Responses, "messages": Messages, "gemini": Gemini}


@pytest.fixture(autouse=True)
def no_collector():
    """The collector would close a forgotten stream at some moment of its own."""
    gc.disable()
    yield
    gc.enable()


async def after_a_failed_stream(work, wire, *later):
    work.model(wire=wire, stream=True)
    # The fake drops up to two closing events before it hangs, so the error is there three times.
    events = [FORMATS[wire]().events(Act())[0], *[FORMATS[wire]().error(stream=True)] * 3]
    work.fake.plays(Act(events=events, fault="hang_after"), *later)
    provider = connect(Catalog(ConfigFiles()).config("fake"))
    with pytest.raises(TryAgain, match="inside"):
        await provider.complete(Request(HELLO, 20))
    return provider


@every_wire
def test_a_failed_stream_is_hung_up_at_once(work, wire):
    async def scenario():
        provider = await after_a_failed_stream(work, wire)
        await until(lambda: not work.fake.in_flight, seconds=20)
        await provider.aclose()

    asyncio.run(scenario())
    assert len(work.fake.requests) == 1


def test_collecting_a_failed_stream_leaves_the_next_request_alone(work):
    complaints, hold = [], threading.Event()

    async def scenario():
        asyncio.get_running_loop().set_exception_handler(lambda _, said: complaints.append(said))
        provider = await after_a_failed_stream(work, "gemini", Act(hold=hold))
        second = asyncio.create_task(provider.complete(Request(HELLO, 20)))
        await until(lambda: len(work.fake.requests) == 2, seconds=20)
        gc.collect()
        await asyncio.sleep(0.1)
        hold.set()
        reply, _ = await second
        await provider.aclose()
        return reply

    assert asyncio.run(scenario()).text == Act().text
    assert complaints == []


@every_wire
def test_the_proxy_variables_are_obeyed(work, wire, monkeypatch):
    """The fake stands as the proxy, and so is sent the whole address."""
    monkeypatch.setenv("HTTP_PROXY", work.fake.url.removesuffix("/v1"))
    assert complete(work, Act(), wire=wire).text == Act().text
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    complete(work, Act(), wire=wire)
    assert [seen.path.startswith("http://") for seen in work.fake.requests] == [True, False]


@every_wire
def test_a_compressed_reply_is_read(work, wire):
    body = gzip.compress(json.dumps(FORMATS[wire]().body(Act())).encode())
    headers = {"content-encoding": "gzip", "content-type": "application/json"}
    assert complete(work, Act(body=body, headers=headers), wire=wire).text == Act().text


@every_wire
@pytest.mark.parametrize("stream", [False, True])
def test_a_redirect_is_followed_with_the_whole_request(work, wire, stream):
    def script(seen):
        if seen.path.startswith("/moved"):
            return Act()
        return Act(status=307, body={}, headers={"location": f"/moved{seen.path}"})

    work.model(wire=wire, stream=stream)
    work.fake.script = script
    assert ask(work).text == Act().text
    first, second = work.fake.requests
    assert second.body == first.body


def test_a_plain_request_is_addressed_as_the_sdk_addresses_a_stream(work):
    settings = {
        "extra_headers": {"X-Title": "a b"},
        "extra_query": {"api-version": "1/2", "on": "true"},
    }
    for stream in (False, True):
        complete(work, Act(), stream=stream, **settings)
    plain, streamed = work.fake.requests
    assert plain.path == streamed.path
    assert plain.path.endswith("?api-version=1%2F2&on=true")
    for seen in work.fake.requests:
        del seen.headers["content-length"]
    assert plain.headers == streamed.headers
    assert plain.headers["authorization"].startswith("Bearer")


@pytest.fixture
def certificate(tmp_path):
    """Make a certificate for 127.0.0.1 that nobody has signed, with its key in the same file."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    path = tmp_path / "server.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", path, "-out", path], check=True, capture_output=True)
    transport.tls.cache_clear()
    yield path
    transport.tls.cache_clear()


@every_wire
def test_https_needs_a_trusted_certificate(work, wire, certificate, monkeypatch):
    server = Fake()
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(certificate)
    with server:
        work.model(wire=wire, base_url=server.url)
        with pytest.raises(TryAgain, match="certificate verify failed") as caught:
            ask(work)
        assert not caught.value.maybe_billed
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        transport.tls.cache_clear()
        assert ask(work).text == Act().text

        # A stream that is whole is kept, although its connection breaks straight after it.
        work.model(wire=wire, base_url=server.url, stream=True)
        server.plays(Act(fault="drop_after"))
        assert ask(work).text == Act().text


def ask(work):
    async def scenario():
        provider = connect(Catalog(ConfigFiles()).config("fake"))
        async with contextlib.aclosing(provider):
            reply, _ = await provider.complete(Request(HELLO, 20))
        return reply

    return asyncio.run(scenario())
