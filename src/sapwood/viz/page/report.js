// Interaction only: the layout and all statistics are already in the page.
"use strict";

const MIN_ZOOM = 0.2;
const MAX_ZOOM = 4;
const ZOOM_STEP = 1.25;
const MAX_FIT_ZOOM = 1.25;
const MIN_HEIGHT_FIT_ZOOM = 0.7; // a taller page scrolls instead of shrinking further
// By tree direction, the keys for the parent, first child, previous node and next node.
const NAVIGATION_KEYS = {
  down: ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"],
  right: ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"],
};

const findElement = (selector, scope = document) => scope.querySelector(selector);
const findElements = (selector, scope = document) => [...scope.querySelectorAll(selector)];
const getNodeId = (element) => Number(element.dataset.node);
const indexByNodeId = (elements) => new Map(elements.map((element) => [getNodeId(element), element]));

function compareCells(a, b) {
  if (a.dataset.value !== undefined) return a.dataset.value - b.dataset.value;
  return a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
}

function initSortableTable(table) {
  const headers = findElements("thead th", table);
  headers.forEach((header, columnIndex) => {
    findElement("button", header).addEventListener("click", () => {
      const previousOrder = header.getAttribute("aria-sort");
      const isDescending = previousOrder ? previousOrder === "ascending" : header.matches(".number");
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
      const sign = isDescending ? -1 : 1;
      const rows = [...table.tBodies[0].rows];
      rows.sort((a, b) => sign * compareCells(a.cells[columnIndex], b.cells[columnIndex]));
      table.tBodies[0].append(...rows);
    });
  });
}

// A large tree has several pages: a folded node of one page is the root of another.
// Nodes are numbered in preorder, so a subtree is a range of node IDs.
function initTreeExplorer(viewport) {
  const pageTemplates = indexByNodeId(findElements("template.tree-page"));
  const detailTemplates = indexByNodeId(findElements("template.node-details"));
  const foldButton = findElement("#fold");
  const collapsedNodes = new Set(); // splits that the user has folded
  let pageRoot;
  let selectedNode;
  let svg;
  let nodeElements;
  let zoom;

  const getParent = (node) => Number(detailTemplates.get(node).dataset.parent);
  const getDepth = (node) => Number(detailTemplates.get(node).dataset.depth);
  const isDescendant = (node, ancestor) =>
    ancestor < node && node < Number(detailTemplates.get(ancestor).dataset.end);

  // Keeps the center of the viewport fixed.
  function setZoom(requestedZoom) {
    const centerX = viewport.clientWidth / 2;
    const centerY = viewport.clientHeight / 2;
    const previousZoom = zoom;
    zoom = Math.min(Math.max(requestedZoom, MIN_ZOOM), MAX_ZOOM);
    const left = ((viewport.scrollLeft + centerX) * zoom) / previousZoom - centerX;
    const top = ((viewport.scrollTop + centerY) * zoom) / previousZoom - centerY;
    svg.style.width = `${svg.viewBox.baseVal.width * zoom}px`;
    viewport.scrollTo(left, top);
    findElement("#zoom").textContent = `${Math.round(zoom * 100)}%`;
  }

  function zoomToFit() {
    const { width, height } = svg.viewBox.baseVal;
    const widthZoom = (viewport.clientWidth - 1) / width;
    const heightZoom = Math.max((viewport.clientHeight - 1) / height, MIN_HEIGHT_FIT_ZOOM);
    setZoom(Math.min(widthZoom, heightZoom, MAX_FIT_ZOOM));
  }

  const zoomIn = () => setZoom(zoom * ZOOM_STEP);
  const zoomOut = () => setZoom(zoom / ZOOM_STEP);
  const zoomActionsByKey = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: zoomToFit };

  // Returns the nearest proper ancestor that is the root of a page.
  function findPageRoot(node) {
    let ancestor = getParent(node);
    while (ancestor > 0 && !pageTemplates.has(ancestor)) ancestor = getParent(ancestor);
    return Math.max(ancestor, 0);
  }

  function addFoldToggle(element) {
    const toggle = document.importNode(findElement("g", findElement("#fold-toggle").content), true);
    toggle.setAttribute("transform", `translate(${element.getBBox().width - 3},3)`);
    element.append(toggle);
  }

  function createBreadcrumb(root) {
    const button = document.createElement("button");
    button.textContent = pageTemplates.get(root).dataset.title;
    button.disabled = root === pageRoot;
    button.addEventListener("click", () => {
      openPage(root);
      selectNode(root);
    });
    return button;
  }

  function openPage(root) {
    pageRoot = root;
    viewport.replaceChildren(pageTemplates.get(root).content.cloneNode(true));
    svg = findElement("svg", viewport);
    svg.setAttribute("role", "tree");
    nodeElements = indexByNodeId(findElements(".split, .leaf, .folded", svg));
    for (const [node, element] of nodeElements) {
      element.setAttribute("role", "treeitem");
      element.setAttribute("aria-level", getDepth(node) + 1);
      if (element.matches(".split") || pageTemplates.has(node)) addFoldToggle(element);
    }
    const pageRoots = [root];
    while (pageRoots[0] !== 0) pageRoots.unshift(findPageRoot(pageRoots[0]));
    findElement("#breadcrumbs").replaceChildren(...pageRoots.map(createBreadcrumb));
    zoom = 1;
    zoomToFit();
    viewport.scrollTo(0, 0);
  }

  function updateView() {
    for (const element of findElements("g[data-node]", svg)) {
      const node = getNodeId(element);
      const isHidden = [...collapsedNodes].some(
        (collapsed) => collapsed >= pageRoot && isDescendant(node, collapsed),
      );
      const isOnPath =
        node === selectedNode || (detailTemplates.has(node) && isDescendant(selectedNode, node));
      element.classList.toggle("hidden", isHidden);
      element.classList.toggle("on-path", isOnPath);
    }
    for (const [node, element] of nodeElements) {
      element.tabIndex = node === selectedNode ? 0 : -1;
      element.setAttribute("aria-selected", node === selectedNode);
      if (!element.matches(".leaf")) {
        const isExpanded = element.matches(".split") && !collapsedNodes.has(node);
        element.setAttribute("aria-expanded", isExpanded);
      }
    }
    const selectedElement = nodeElements.get(selectedNode);
    foldButton.disabled = !findElement(".fold-toggle", selectedElement);
    if (selectedElement.matches(".folded")) foldButton.textContent = "Open branch";
    else foldButton.textContent = collapsedNodes.has(selectedNode) ? "Unfold" : "Fold";
  }

  function selectNode(node, { focus = true } = {}) {
    selectedNode = node;
    if (!nodeElements.has(node)) openPage(findPageRoot(node));
    for (const collapsed of collapsedNodes) {
      if (isDescendant(node, collapsed)) collapsedNodes.delete(collapsed);
    }
    updateView();
    const panel = findElement("#details");
    panel.replaceChildren(detailTemplates.get(node).content.cloneNode(true));
    panel.scrollTo(0, 0);
    if (focus) nodeElements.get(node).focus();
  }

  function toggleNode(node) {
    const element = nodeElements.get(node);
    if (element.matches(".folded") && pageTemplates.has(node)) {
      collapsedNodes.delete(node);
      openPage(node);
    } else if (element.matches(".split")) {
      if (collapsedNodes.has(node)) collapsedNodes.delete(node);
      else collapsedNodes.add(node);
    }
    selectNode(node);
  }

  function moveSelection(key) {
    const sameDepthNodes = [...nodeElements.keys()].filter(
      (node) => !nodeElements.get(node).matches(".hidden") && getDepth(node) === getDepth(selectedNode),
    );
    const index = sameDepthNodes.indexOf(selectedNode);
    const parent = Math.max(getParent(selectedNode), 0);
    const firstChild = [...detailTemplates.keys()].find((node) => getParent(node) === selectedNode);
    const targets = [parent, firstChild, sameDepthNodes[index - 1], sameDepthNodes[index + 1]];
    const keys = NAVIGATION_KEYS[pageTemplates.get(pageRoot).dataset.direction];
    selectNode(targets[keys.indexOf(key)] ?? selectedNode);
  }

  viewport.addEventListener("click", (event) => {
    const element = event.target.closest(".split, .leaf, .folded, .label");
    if (!element) return;
    if (event.target.closest(".fold-toggle")) toggleNode(getNodeId(element));
    else selectNode(getNodeId(element));
  });
  viewport.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key.startsWith("Arrow")) moveSelection(event.key);
    else if (event.key === "Enter" || event.key === " ") toggleNode(selectedNode);
    else if (event.key === "Home") selectNode(0);
    else if (event.key in zoomActionsByKey) zoomActionsByKey[event.key]();
    else return;
    event.preventDefault();
  });
  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    setZoom(zoom * Math.exp(-event.deltaY / 300));
  }, { passive: false });
  viewport.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse" && event.buttons === 1 && event.target !== viewport) {
      viewport.scrollBy(-event.movementX, -event.movementY);
    }
  });
  foldButton.addEventListener("click", () => toggleNode(selectedNode));
  for (const button of findElements("[data-zoom]")) {
    button.addEventListener("click", zoomActionsByKey[button.dataset.zoom]);
  }
  for (const button of findElements(".leaf-link")) {
    button.addEventListener("click", () => {
      findElement("#tree").scrollIntoView();
      selectNode(getNodeId(button));
    });
  }
  openPage(0);
  selectNode(0, { focus: false });
}

findElements("table.sortable").forEach(initSortableTable);
findElements("#viewport").forEach(initTreeExplorer);
