"""Load and run the local judge's models, each of which rates a pair of texts."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any

from tracegrade import jsontext
from tracegrade.configfile import Section, validate
from tracegrade.errors import UsageError
from tracegrade.metrics.judging.requests import Reply, Request
from tracegrade.metrics.judging.settings import LOCAL
from tracegrade.metrics.judging.spending import Use
from tracegrade.metrics.scores import JudgeStopped, Skip

Pair = tuple[str, str]
_MOST_TOKENS = 512
_PAIRS_A_BATCH = 4
_LEAST_ENGLISH_LETTERS = 0.8

_log = logging.getLogger(__name__)


class Models(Section):
    """`config` of the local judge: names on the Hugging Face Hub, or folders with copies."""

    entailment: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    ranking: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    answering: str = "cross-encoder/qnli-electra-base"


class Classifiers:
    def __init__(self, config: dict[str, Any]) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise UsageError("The local judge needs an extra: pip install 'tracegrade[local]'.")
        self.models = validate(Models, config, "the local judge's `config`")
        self._loaded: dict[str, tuple[Any, Any]] = {}
        # torch spreads each batch over the cores itself.
        self._thread = ThreadPoolExecutor(1, "local-judge")

    def request(self, models: list[str], pairs: list[Pair]) -> Request:
        """The reply is JSON: for each model, for each pair, the logit of each label."""
        free = Use(cost_usd=0.0)

        async def send() -> Reply:
            loop = asyncio.get_running_loop()
            logits = [
                await loop.run_in_executor(self._thread, self._logits, model, pairs)
                for model in models
            ]
            return Reply(jsontext.dumps(logits), free)

        return Request(LOCAL, jsontext.dumps(pairs, indent=1), models, free, send)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _logits(self, name: str, pairs: list[Pair]) -> list[dict[str, float]]:
        if name not in self._loaded:
            self._loaded[name] = _load(name)
        tokenizer, model = self._loaded[name]
        labels = [model.config.id2label[at].lower() for at in range(model.config.num_labels)]
        rated: dict[Pair, dict[str, float]] = {}
        by_length = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))  # Less padding.
        for start in range(0, len(pairs), _PAIRS_A_BATCH):
            batch = by_length[start : start + _PAIRS_A_BATCH]
            first, second = map(list, zip(*batch, strict=True))
            inputs = tokenizer(
                first,
                second,
                padding=True,
                truncation=True,
                max_length=_MOST_TOKENS,
                return_tensors="pt",
            )
            logits = model(**inputs).logits.float().tolist()
            for pair, values in zip(batch, logits, strict=True):
                rated[pair] = dict(zip(labels, (round(each, 3) for each in values), strict=True))
        return [rated[pair] for pair in pairs]


def require_english(*texts: str) -> None:
    """The models know only English. Another script is told apart cheaply; French is not."""
    for text in texts:
        letters = [letter.isascii() for letter in text if letter.isalpha()]
        if sum(letters) < _LEAST_ENGLISH_LETTERS * len(letters):
            raise Skip("The local judge reads only English. Name a language model as the judge.")


def _load(name: str) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils.logging import disable_progress_bar

    def load(**options: Any) -> tuple[Any, Any]:
        model = AutoModelForSequenceClassification.from_pretrained(
            name, use_safetensors=True, **options
        )
        return AutoTokenizer.from_pretrained(name, **options), model

    disable_progress_bar()
    try:
        # Once a model is on disk, the Hub is not even asked whether it has changed.
        tokenizer, model = load(local_files_only=True)
    except (OSError, ValueError):
        _log.warning("Downloading the local judge's model %s. This happens once.", name)
        try:
            tokenizer, model = load()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise JudgeStopped(f"The local judge cannot load the model {name}: {cause}") from error
    cpu = torch.cpu.get_capabilities()
    # bfloat16 is over twice as fast where the processor has it, and far slower where not.
    dtype = torch.bfloat16 if cpu.get("avx512_bf16") or cpu.get("amx_bf16") else torch.float32
    return tokenizer, model.to(dtype=dtype).eval().requires_grad_(False)
