"""What this client must compute exactly as the server and the Go client do."""

import json

import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate
from openapi_spec_validator.readers import read_from_filename

from doomstop import _usage
from doomstop._encoding import canonical, fit, mask, output_hash

seeded = settings(derandomize=True, database=None, deadline=None)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.mark.parametrize("vector", json.loads((ROOT / "events/testdata/masks.json").read_bytes()))
def test_masks(vector):
    output = vector["output"]
    assert mask(output.encode() if isinstance(output, str) else canonical(output)).decode() == vector["masked"]
    assert output_hash(output) == vector["hash"]


@pytest.mark.parametrize("vector", json.loads((ROOT / "events/provider/testdata/usage.json").read_bytes()))
def test_usage(vector):
    def stated(figures):
        return figures and {
            name: value for name, value in figures.items() if value or (value is not None and "usd" in name)
        }

    assert stated(_usage.read(vector["reply"])) == stated(vector.get("usage"))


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


def test_the_api_description_is_valid():
    description, location = read_from_filename(str(ROOT / "schemas/openapi.yaml"))
    validate(description, base_uri=location)
    assert set(description["paths"]) == {"/v1/events", "/v1/commands"}
