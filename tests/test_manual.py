import multiprocessing
import re
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program = "\n".join(EXAMPLE.findall(page.read_text("utf-8")))
    if "import onnxruntime" in program:
        pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    # Each page has a process of its own, forked from one that has done the slow imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sapwood.ensemble", "sklearn.datasets", "pandas"])
    with ProcessPoolExecutor(1, context) as pool:
        error = pool.submit(exec, program, {"__name__": "__main__"}).exception()
    assert error is None, error.__cause__


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", read_prose(page))
    for file_name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file_name if file_name else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target), f"{file_name}#{anchor}"
