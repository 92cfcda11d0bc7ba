import re

from tests.support.commands import REPOSITORY
from tests.support.model_servers import OpenAIServer


def examples(page):
    return re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_run(receiver, run_app):
    with OpenAIServer(['{"name": "Oslo"}']) as models:
        run_app("\n".join([examples("instrumenting.md")[0], *examples("models.md")]), **models.env)
    assert receiver.inbox.one("qaFlow").label == "canary"
    assert len(receiver.inbox.named("chat gpt-4o-mini")) == len(models.calls) == 5
