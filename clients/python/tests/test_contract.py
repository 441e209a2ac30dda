"""What this client must compute exactly as the server and the Go client do."""

import json
import re
from datetime import datetime, timedelta, timezone
from unittest import mock

import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate
from openapi_spec_validator.readers import read_from_filename

from doomstop._conceal import _IDS, mask, text_digest
from doomstop._encoding import canonical, fit
from doomstop._history import dates_in
from doomstop._values import Output

ID_WORDS = ["pid", "PPID", "Pid", "pgid", "Process", "chunk", "message", "MSG", "request", "response", "trace", "call"]
ID_WORDS += ["tool_use", "session", "invocation", "execution", " at 0x"]
seeded = settings(derandomize=True, database=None, deadline=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.mark.parametrize("vector", json.loads((ROOT / "events/testdata/masks.json").read_bytes()))
def test_masks(vector):
    output = vector["output"]
    assert mask(output.encode() if isinstance(output, str) else canonical(output)).decode() == vector["masked"]
    assert Output.of(output, whole=False).digests == {"output_hash": vector["hash"], "output_sketch": vector["sketch"]}


@pytest.mark.parametrize("vector", json.loads((ROOT / "events/testdata/texts.json").read_bytes()))
def test_text_digests(vector):
    assert text_digest(vector["text"]) == vector["digest"]


@seeded
@given(st.lists(st.sampled_from([*ID_WORDS, "12345", "a1b2c3d4", " ", ": ", "_", "id", "x"])).map("".join))
def test_the_look_ahead_for_ids_changes_no_match(text):
    plain = re.compile(_IDS.pattern[_IDS.pattern.index(b" (?:") :], re.VERBOSE)
    assert plain.findall(text.encode()) == _IDS.findall(text.encode())


@seeded
@given(values)
def test_canonical_json_keeps_the_value(value):
    text = canonical(value)
    assert json.loads(text) == value
    assert canonical(json.loads(text)) == text


@seeded
@given(st.text(min_size=200), st.text(min_size=1))
def test_long_names_fit_and_stay_apart(name, more):
    assert len(fit(name + more).encode()) <= 256
    assert fit(name + more) != fit(name)


@pytest.mark.parametrize(
    "make",
    [
        lambda middle: "line 12ms\n" * 250_000 + middle + "line\n" * 500_000,
        lambda middle: [{"row": n, "text": middle if n == 50_000 else "some text"} for n in range(100_000)],
        lambda middle: {"image": b"\xff" * 2_500_000 + middle.encode() + b"\xfe" * 2_500_000},
    ],
)
def test_a_huge_output_is_told_apart_though_little_of_it_is_masked(make):
    with mock.patch("doomstop._conceal.mask", wraps=mask) as masking:
        first, same, other = (Output.of(make(middle), whole=True) for middle in "aab")
    assert first.digests == same.digests != other.digests
    assert max(len(call.args[0]) for call in masking.call_args_list) < 70_000


def test_only_a_date_that_is_not_about_now_tells_results_apart():
    def digests(time):
        return Output.of({"at": time}, False, dates_in).digests

    now = datetime.now(timezone.utc).replace(microsecond=0)
    assert digests(now) == digests(now - timedelta(minutes=2))
    assert digests(now + timedelta(hours=1)) != digests(now + timedelta(hours=2))


def test_the_api_description_is_valid():
    description, location = read_from_filename(str(ROOT / "schemas/openapi.yaml"))
    validate(description, base_uri=location)
    assert set(description["paths"]) >= {"/v1/events", "/v1/commands"}
