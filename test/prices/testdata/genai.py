"""Prices replies with genai-prices, which reads their usage by itself. One JSON line in, one out."""

import json
import sys
from datetime import datetime

from genai_prices import calc_price
from genai_prices.data import providers

by_id = {provider.id: provider for provider in providers}


def price(case):
    model, usage = by_id[case["provider"]].extract_usage(case["reply"], api_flavor=case["flavor"])
    at = datetime.fromisoformat(case["time"])
    try:
        result = calc_price(
            usage,
            model or case["model"],
            provider_id=case["provider"] if case["hinted"] else None,
            genai_request_timestamp=at,
            price_context=case["context"],
        )
    except LookupError:
        return {"unknown": True}
    variants = result.model.price_variants or [] if result.model in result.provider.models else []
    return {
        "cost": format(result.total_price, "f"),
        "entry": result.model.id,
        "keys": [key for key, value in vars(result.model_price).items() if value is not None],
        "variant": any(
            variant.when == case["context"] and (variant.constraint is None or variant.constraint.active(at))
            for variant in variants
        ),
    }


with open(sys.argv[1]) as cases:
    for line in cases:
        print(json.dumps(price(json.loads(line))))
