import shutil

import numpy as np
import pandas as pd
import pytest
from support import penguins

from sapwood import DecisionTreeClassifier, report

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = '</template></script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("no Chromium is on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens a report; then check for console errors and extra requests."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    path = tmp_path / "page.html"
    console_messages = []
    requests = []
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("pageerror", console_messages.append)
    page.on("request", lambda request: requests.append(request.url))

    def load_page(result):
        result.save(path)
        page.goto(path.as_uri())
        return page

    yield load_page
    page.close()
    assert console_messages == []
    assert requests == [path.as_uri()]


@pytest.fixture(scope="module")
def penguin_report():
    return report(*penguins("sex"), DecisionTreeClassifier(), compare=False)


def locate_node(page, node):
    return page.locator(f'#viewport [role="treeitem"][data-node="{node}"]')


def get_selected_node(page):
    return int(page.locator('[aria-selected="true"]').get_attribute("data-node"))


def test_clicks_explain_fold_open_and_zoom(open_report, penguin_report):
    page = open_report(penguin_report)
    locate_node(page, 1).click()
    panel = page.inner_text("#details")
    assert panel.startswith("Node 1: split on") and "rivals" in panel and "Gini" in panel
    locate_node(page, 1).locator(".fold-toggle").click()
    assert locate_node(page, 1).is_visible() and not locate_node(page, 2).is_visible()
    page.click("#fold")
    assert locate_node(page, 2).is_visible()

    folded = int(page.locator("#viewport .folded").first.get_attribute("data-node"))
    locate_node(page, folded).locator(".fold-toggle").click()
    assert locate_node(page, folded + 1).is_visible() and locate_node(page, 0).count() == 0
    page.get_by_role("button", name="Top of the tree").click()
    before = locate_node(page, 0).bounding_box()["width"]
    page.get_by_label("Zoom in").click()
    assert locate_node(page, 0).bounding_box()["width"] == pytest.approx(1.25 * before, rel=0.01)


@pytest.mark.slow
def test_keyboard_navigates_to_the_deepest_leaf_and_back(open_report, penguin_report):
    page = open_report(penguin_report)
    tree = penguin_report.estimator.model_.trees[0]

    def press_arrow(right_key, down_key):
        root = page.locator('#viewport [role="treeitem"]').first.get_attribute("data-node")
        direction = page.get_attribute(f'.tree-page[data-node="{root}"]', "data-direction")
        page.keyboard.press(down_key if direction == "down" else right_key)

    page.get_by_role("button", name="Fit", exact=True).focus()
    for _ in range(2):  # a scrollable element may take the focus first
        if not locate_node(page, 0).evaluate("box => box === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert not locate_node(page, 1).is_visible()
    path = tree.find_path(int(tree.topology.depth.argmax()))
    for node in path[1:]:
        press_arrow("ArrowRight", "ArrowDown")
        for _ in range(tree.topology.branch[node]):
            press_arrow("ArrowDown", "ArrowRight")
        assert get_selected_node(page) == node
    for node in reversed(path[:-1]):
        press_arrow("ArrowLeft", "ArrowUp")
        assert get_selected_node(page) == node
    before = page.inner_text("#zoom")
    page.keyboard.press("-")
    assert int(page.inner_text("#zoom")[:-1]) < int(before[:-1])


@pytest.mark.slow
def test_rules_are_sortable_and_link_to_their_leaves(open_report, penguin_report):
    page = open_report(penguin_report)
    for descending in (True, False):
        page.locator("#rules").get_by_role("button", name="rows").press("Enter")
        rows = [int(text) for text in page.locator("#rules td:nth-child(4)").all_inner_texts()]
        assert rows == sorted(rows, reverse=descending) and sum(rows) == 333
    link = page.locator(".leaf-link").first
    link.click()
    assert page.inner_text("#details h3") == f"Leaf {link.inner_text()}"
    assert locate_node(page, link.inner_text()).is_visible()


def test_riskiest_segment_is_on_the_first_screen(open_report):
    debt = np.arange(400) % 100
    y = np.where((debt >= 90) & (np.arange(400) < 300), "bad", "good")
    model = DecisionTreeClassifier(max_depth=1)
    page = open_report(report({"debt": debt}, y, model, compare=False))
    headline = page.locator("h2").first
    assert headline.inner_text().startswith("The riskiest segment has 75.0% bad, 10.0 times")
    condition = page.locator("#segments .lead")
    assert condition.inner_text().startswith("debt > 89") and condition.bounding_box()["y"] < 400
    page.locator("#segments .leaf-link").first.click()
    assert page.inner_text("#details h3") == "Leaf 2"


def test_text_fits_its_box_in_the_browser(open_report, penguin_report):
    overflowing = """[...document.querySelectorAll('#viewport text')].filter(text => {
        const inner = text.getBBox(), outer = text.parentNode.querySelector('rect').getBBox();
        return inner.x < 0 || inner.width > outer.width + 12;
    }).length"""
    assert open_report(penguin_report).evaluate(overflowing) == 0


def test_markup_in_names_is_escaped(open_report):
    values = np.array([f"{MARKUP}{number}" for number in range(24)] * 10)
    X, y = pd.DataFrame({MARKUP: values}), pd.Series(values, name=MARKUP)
    page = open_report(report(X, y, DecisionTreeClassifier(), compare=False, histograms=True))
    assert page.inner_text("#details h3") == f"Node 0: split on {MARKUP}"
    page.locator("#viewport .folded .fold-toggle").first.click()
    assert page.title() == page.inner_text("h1") == f"Predicting {MARKUP}"
    for selector in ("#details", "#rules", "#errors", "#importances", "#columns"):
        assert MARKUP in page.inner_text(selector)
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
