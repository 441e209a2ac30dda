"""Writes the prices of the installed genai-prices package as a list for doomstop.

    pip install --upgrade genai-prices
    python generate.py > prices.json
    doomstop prices apply prices.json

The built-in list is made with genai-prices 0.4.2:

    python generate.py --date 2026-12-21 > data/genai-prices.json
"""

import argparse
import dataclasses
import datetime
import json
from decimal import Decimal
from importlib.metadata import version
from typing import Any

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, Provider

FORMAT = 2
PROVIDER_FIELDS = ("id", "api_pattern", "model_match", "provider_match", "fallback_model_providers")
MODEL_FIELDS = ("id", "match", "context_window", "prices", "price_variants")


def plain(value: Any) -> Any:
    """Returns a value of the package in the shape of its JSON feed."""
    if isinstance(value, ModelPrice) or dataclasses.is_dataclass(value):
        return fields(value, tuple(vars(value)))
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    return value


def fields(value: Any, names: tuple[str, ...]) -> dict[str, Any]:
    present = (name for name in names if getattr(value, name) is not None)
    return {name.rstrip("_"): plain(getattr(value, name)) for name in present}


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def model_line(model: ModelInfo) -> str:
    entry = fields(model, MODEL_FIELDS)
    if entry["match"] == {"equals": model.id}:
        del entry["match"]
    return compact(entry)


def with_lines(head: dict[str, Any], name: str, lines: list[str]) -> str:
    """Puts each item on a line of its own, so that an update reads well as a diff."""
    items = ",\n".join(lines)
    return f'{compact(head)[:-1]},"{name}":[\n{items}\n]}}'


def provider_lines(provider: Provider) -> str:
    models = [model_line(model) for model in provider.models]
    return with_lines(fields(provider, PROVIDER_FIELDS), "models", models)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--date",
        type=datetime.date.fromisoformat,
        default=datetime.datetime.now(datetime.UTC).date(),
        help="the day on which the prices were collected (default: today)",
    )
    head = {
        "format": FORMAT,
        "date": parser.parse_args().date.isoformat(),
        "source": f"genai-prices {version('genai-prices')}",
        "license": "MIT, copyright Pydantic Services Inc., https://github.com/pydantic/genai-prices",
    }
    print(with_lines(head, "providers", [provider_lines(provider) for provider in providers]))


if __name__ == "__main__":
    main()
