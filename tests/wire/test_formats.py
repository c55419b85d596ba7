import gzip

import msgspec
import pytest

from hopspec_wire import codings, jsontext, tomlfile
from hopspec_wire.catalog import Catalog, CatalogError


@pytest.mark.parametrize("coding", codings.CODINGS)
def test_each_compressed_piece_can_be_read_at_once(coding):
    compressor, decompressor = codings.Compressor(coding), codings.Decompressor(coding.upper(), 100)
    assert [decompressor.feed(compressor.feed(piece)) for piece in (b"one", b"two")] == [b"one", b"two"]
    assert decompressor.feed(compressor.finish()) == b""
    assert decompressor.finished


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_bad_bodies_are_refused(coding):
    body = codings.compress(b"0" * 10**6, coding)
    with pytest.raises(codings.TooLarge):
        codings.decompress(body, coding, 10**6 - 1)
    with pytest.raises(codings.CodingError, match="cut short"):
        codings.decompress(body[:-3], coding, 10**6)
    with pytest.raises(codings.CodingError, match="not valid"):
        codings.decompress(b"plain text here", coding, 10**6)


def test_several_members_are_one_body():
    assert codings.decompress(gzip.compress(b"a") + gzip.compress(b"b"), "gzip", 10) == b"ab"


def test_a_lone_surrogate_survives():
    assert jsontext.dumps(jsontext.loads(b'["\\ud83d"]')) == b'["\\ud83d"]'


@pytest.mark.parametrize("text", [b"NaN", b"{", b'"\xff"', b"[" * 100_000])
def test_what_is_not_json_is_a_value_error(text):
    with pytest.raises(ValueError):
        jsontext.loads(text)


class Member(msgspec.Struct, forbid_unknown_fields=True):
    weight: int = 1


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    members: list[Member] = []


def test_toml_errors_name_the_key_and_the_nearest_right_one():
    assert tomlfile.parse(b"\xef\xbb\xbf[[members]]\r\nweight = 2\r\n", Settings).members == [Member(2)]
    with pytest.raises(ValueError, match=r"unknown key `wieght` in `members\[0\]`; did you mean `weight`"):
        tomlfile.parse(b"[[members]]\nwieght = 2", Settings)


def test_the_catalog_reads_every_entry_point():
    def tool(name):
        return {"type": "function", "name": name}

    spaced = {"type": "namespace", "name": "functions", "tools": [tool("c")]}
    catalog = Catalog(
        {
            "tools": [tool("a"), {"type": "web_search"}],
            "additional_tools": [tool("b"), {"type": "custom", "name": "a"}],
            "input": [{"type": "additional_tools", "tools": [spaced]}],
        }
    )
    assert list(catalog.tools) == ["a", "b", "functions.c"]
    assert catalog.find("c").param == "input[0].tools[0].tools[0]"
    assert [tool.kind for tool in catalog.others + catalog.conflicts] == ["web_search", "custom"]
    with pytest.raises(CatalogError, match=r"tools\[0\].name"):
        Catalog({"tools": [{"type": "function"}]})
