"""ragas's two metrics, with their default settings."""

from openai import AsyncOpenAI
from ragas.embeddings import OpenAIEmbeddings
from ragas.llms import llm_factory
from ragas.metrics.collections import AnswerRelevancy, Faithfulness
from scoring import report

client = AsyncOpenAI()
llm = llm_factory("test-model", client=client)
by_claims = Faithfulness(llm=llm)
by_questions = AnswerRelevancy(llm=llm, embeddings=OpenAIEmbeddings(client=client))


async def faithfulness(row):
    return (await by_claims.ascore(row["input"], row["output"], row["context"])).value


async def answer_relevancy(row):
    return (await by_questions.ascore(row["input"], row["output"])).value


report(answer_relevancy=answer_relevancy, faithfulness=faithfulness)
