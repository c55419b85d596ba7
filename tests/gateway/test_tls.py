"""A channel over TLS, with the gateway as a process, since it reads its certificates in its own way."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, suppress

import pytest

from hopspec_mock import Gate, Reply
from tests.gateway.rig import read_until
from tests.gateway.test_command import SERVE, serving


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -out -"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    path.write_bytes(subprocess.run(make.split() + names, check=True, capture_output=True).stdout)
    return path


@asynccontextmanager
async def behind_tls(rig, certificate):
    async def pipe(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay(reader, writer):
        mock_reader, mock_writer = await asyncio.open_connection("127.0.0.1", rig.mock.port)
        await asyncio.gather(pipe(reader, mock_writer), pipe(mock_reader, writer))

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
        yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/a/v1"


async def test_a_trusted_upstream_streams_is_pooled_and_may_be_cut(rig, tmp_path, certificate):
    rig.a.script(Reply("one two").wait(5, gate := Gate()), Reply("one two").cut(6, how="close"))
    async with (
        behind_tls(rig, certificate) as url,
        serving(rig, tmp_path, f"export SSL_CERT_FILE={certificate}; {SERVE}", upstream=url),
    ):
        async with rig.open(model="coder", stream=True) as reply:
            await read_until(reply, b"one")
            gate.open()
            assert b"response.completed" in await reply.read()
        cut = await rig.stream(model="coder")
    assert cut.types[-2:] == ["response.output_text.delta", "response.failed"]
    assert len({request.connection for request in rig.a.requests}) == 1


async def test_a_certificate_that_nobody_vouches_for_is_refused(rig, certificate):
    async with behind_tls(rig, certificate) as url:
        await rig.start(a={"base_url": url}, members="a")
        assert ((await rig.post()).error["code"], rig.calls) == ("upstream_tls_error", (0, 0))
