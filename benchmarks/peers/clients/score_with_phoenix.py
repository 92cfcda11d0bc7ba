"""Phoenix's two nearest metrics. Correctness, like relevancy, reads the question and answer."""

from phoenix.evals import LLM
from phoenix.evals.metrics import CorrectnessEvaluator, FaithfulnessEvaluator
from scoring import report

# Its rate limiter would otherwise hold it below what the judge allows.
llm = LLM(provider="openai", model="test-model", initial_per_second_request_rate=10_000)


def scorer(evaluator):
    async def score(row):
        (result,) = await evaluator.async_evaluate(row | {"context": "\n\n".join(row["context"])})
        return result.score

    return score


report(
    faithfulness=scorer(FaithfulnessEvaluator(llm)), correctness=scorer(CorrectnessEvaluator(llm))
)
