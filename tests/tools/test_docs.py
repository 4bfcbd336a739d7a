import re
import sys

import pytest
from generated_docs import DOCS, PARTS, current_page

from support.native import run_command

README = DOCS.parent / "README.md"
PAGES = [README, README.with_name("CONTRIBUTING.md"), *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("name", PARTS)
def test_a_generated_page_is_current(name):
    assert (DOCS / name).read_text("utf-8") == current_page(name), "run tools/doc_tables"


def test_the_index_of_operators_is_current():
    run_command(sys.executable, DOCS.parent / "tools/operator_index.py", "--check")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page == README or str(page.relative_to(README.parent)) in README.read_text()
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_example_in_the_readme(tmp_path):
    (tmp_path / "build/demo").mkdir(parents=True)
    run_command(sys.executable, DOCS.parent / "examples/color/make_model.py", tmp_path / "build/demo/color.onnx")
    (example,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    assert run_command(sys.executable, "-c", example, cwd=tmp_path).stdout.startswith("[array([[")
