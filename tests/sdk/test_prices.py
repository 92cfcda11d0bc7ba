from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from tracegrade.errors import UsageError
from tracegrade.prices import Price, Prices


@pytest.mark.parametrize("host", ["openai", "anthropic", "google", "deepseek", "perplexity"])
def test_every_listed_model_costs_what_the_library_says(host):
    prices, compared = Prices(), 0
    models = next(provider.models for provider in providers if provider.id == host)
    for model in (model.id for model in models if model.is_match(model.id)):
        for at in (datetime(2025, 1, 1, 3, tzinfo=UTC), datetime(2027, 1, 4, 20, tzinfo=UTC)):
            for tokens in (1000, 200_000, 200_001, 900_000):
                counts = {"cached_input_tokens": 300, "cache_write_tokens": 200}
                ours = prices.cost(model, tokens, 50, provider=host, at=at, **counts)
                usage = Usage(
                    input_tokens=tokens,
                    output_tokens=50,
                    cache_read_tokens=300,
                    cache_write_tokens=200,
                )
                theirs = calc_price(usage, model, provider_id=host, genai_request_timestamp=at)
                if ours is None:
                    assert theirs.model_price.input_mtok is theirs.model_price.output_mtok is None
                else:
                    assert ours == pytest.approx(float(theirs.total_price)), model
                    compared += 1
    assert compared > 16


@pytest.mark.parametrize(
    ("model", "provider", "listed"),
    [
        ("googleai/gemini-2.5-flash", None, "gemini-2.5-flash"),
        ("models/gemini-2.5-flash", "gcp.gemini", "gemini-2.5-flash"),
        ("gemini-2.5-flash", "openai", "gemini-2.5-flash"),
        ("GPT-4o-mini-2031-01-01", "openai.chat", "gpt-4o-mini"),
        ("text-embedding-3-small", None, "openai/text-embedding-3-small"),
    ],
)
def test_names_as_libraries_record_them(model, provider, listed):
    assert Prices().rates(model, provider) == Prices().rates(listed) != []


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("acme-1", None),
        ("", None),
        ("mistral-7b", "ollama"),
        ("deepseek-r1:8b", "openai"),
        ("gpt-4o", "groq"),
    ],
)
def test_an_unknown_price_is_not_guessed(model, provider):
    assert Prices().cost(model, 1000, 10, provider=provider) is None


def test_the_most_exact_own_price_wins():
    prices = Prices(
        [Price("*", 1, 0), Price("gpt-*", 2, 0), Price("gpt-4o", 3, 0), Price("a[1]", 0, 0)]
    )
    names = ["other", "gpt-4o-mini", "openai/GPT-4o-2024-08-06", "a[1]"]
    assert [prices.cost(name, 1_000_000, 0) for name in names] == [1, 2, 3, 0]


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf")])
def test_an_impossible_price_is_refused(amount):
    with pytest.raises(UsageError, match="from 0 up"):
        Price("acme", 1, amount)
