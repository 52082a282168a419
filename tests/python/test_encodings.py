"""Compressed and wide traces, and the width of names on a terminal."""

import gzip
import unicodedata

import opscope
import pyarrow
import pytest
from support import cli, cli_json
from traces import span, text_of, write

pytestmark = pytest.mark.any_torch

CALLS = 20_000  # Several blocks, and several of every buffer.
NAME = "naïve 模型 😀"
TEXT = text_of([span(NAME, 7 * i, 1) for i in range(CALLS)])


def zstd(data):
    """One frame from a streaming compressor, as torch.profiler writes `.json.zst`."""
    sink = pyarrow.BufferOutputStream()
    with pyarrow.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(data)
    return sink.getvalue().to_pybytes()


def ops(content):
    return opscope.load(write(content)).report("ops")


def calls(report):
    return {row["name"]: row["calls"] for row in report.rows}


SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x03\0\0\0abc"  # RFC 8878, 3.1.2.
PACKINGS = {
    "one frame": zstd,
    "two frames": lambda data: zstd(data[:99]) + SKIPPABLE_FRAME + zstd(data[99:]),
    "over gzip": lambda data: zstd(gzip.compress(data, 1)),
    "under gzip": lambda data: gzip.compress(zstd(data), 1),
    "of UTF-16": lambda data: zstd(data.decode().encode("utf-16")),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_zstd_is_read(packing):
    report = ops(PACKINGS[packing](TEXT.encode()))
    assert (calls(report), report.warnings, report.lost) == ({NAME: CALLS}, [], {})


def test_cut_zstd_gives_what_it_holds_and_says_so():
    first, rest = TEXT.encode()[:500_000], TEXT.encode()[500_000:]
    report = ops(zstd(first) + zstd(rest)[:20])
    assert calls(report) == {NAME: first.count(b"{}}")}
    assert "middle of its zstd data" in report.warnings[0]
    assert report.lost["cut_files"] == report.lost["gzip_errors"] == 1


def test_other_bytes_after_zstd_lose_no_event():
    report = ops(zstd(TEXT.encode()) + b"Done, and more.\n")
    assert calls(report) == {NAME: CALLS} and "zstd data" in report.warnings[0]


def test_a_folder_counts_zstd_beside_its_unpacked_copy_once():
    ranks = [text_of([span("f", 0, 1)], distributedInfo={"rank": it}).encode() for it in range(3)]
    write(ranks[0], "job/a.json")
    write(zstd(ranks[0]), "job/a.json.zst")
    write(zstd(ranks[1]), "job/b.json.zst")
    write(gzip.compress(ranks[2]), "job/c.json.gz")
    write(zstd(b"not JSON"), "job/d.json.zst")
    report = cli_json("job", "--view", "processes")
    assert sorted(row["rank"] for row in report["rows"]) == [0, 1, 2]
    assert report["lost"] == {"unreadable_files": 1} and "d.json.zst" in report["warnings"][0]


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_long_wide_texts_are_read(encoding, mark):
    report = ops((mark + TEXT).encode(encoding))
    assert (calls(report), report.lost) == ({NAME: CALLS}, {})


def test_half_a_surrogate_pair_spoils_one_character():
    text = text_of([span("a@b", 0, 1), span("c", 2, 1)]).replace("@", "\ud83d")
    report = ops(text.encode("utf-16", "surrogatepass"))
    assert (calls(report), report.lost) == ({"a\ufffdb": 1, "c": 1}, {"repaired_events": 1})


def columns(text):
    """By Python's own Unicode tables."""
    shown = [it for it in text if unicodedata.category(it) not in ("Mn", "Cf")]
    return sum(2 if unicodedata.east_asian_width(it) in "WF" else 1 for it in shown)


def test_columns_line_up_whatever_the_names_hold():
    names = ["@plain", "@模型", "@e\u0301e\u0301", "@😀😀", "@한글", "@\uff21\uff22", "@a\u200bb"]
    trace = write([span(name, 10 * i, 1) for i, name in enumerate(names)])
    lines = [it for it in cli("report", trace, "--view", "ops").stdout.splitlines() if "@" in it]
    assert len(lines) == len(names) and len({columns(line) for line in lines}) == 1
