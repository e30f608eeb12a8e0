"""The SDK examples in the manual are the code that this suite runs."""

import re

from harness.processes import ROOT, SUITE


def test_each_clients_example_is_in_its_source():
    examples = re.findall(r"```(?:python|js)\n(.*?)```", (ROOT / "docs" / "sdks.md").read_text(), re.DOTALL)
    for example, client in zip(examples, ["current.py", "legacy.py", "client.js", "adk.py"], strict=True):
        assert example in (SUITE / "clients" / client).read_text()


def test_the_examples_of_the_frameworks_in_this_suite_are_in_their_source():
    page = (ROOT / "docs" / "frameworks.md").read_text()
    for title, name in [("Strands", "strands"), ("Microsoft Agent Framework", "microsoft")]:
        [example] = re.findall(rf"### {title}\n\n```python\n(.*?)```", page, re.DOTALL)
        assert example in (SUITE / "frameworks" / f"{name}_client.py").read_text()
