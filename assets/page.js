// Every page works without this. It adds copying, the / key, and refreshing in place.

const REFRESH_MS = 15_000;

/**
 * Whether the reader is in the middle of something in this part of the page.
 * @param {Element} part
 * @returns {boolean}
 */
function isInUse(part) {
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && selection.containsNode(part, true);
  const isEdited = [...part.querySelectorAll("input")].some((input) => input.checked || input.value !== input.defaultValue && input.type !== "checkbox");
  const isChosen = [...part.querySelectorAll("select")].some((select) => select.selectedIndex > 0 && !select.selectedOptions[0].defaultSelected);
  return isSelected || isEdited || isChosen || part.contains(document.activeElement);
}

/**
 * Puts `fresh` in the place of `old`, unfolded and scrolled as that was.
 * @param {Element} old
 * @param {Element} fresh
 */
function replace(old, fresh) {
  const unfolded = [...old.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...old.querySelectorAll(".scroll")].map((area) => area.scrollLeft);
  old.replaceWith(fresh);
  fresh.querySelectorAll("details").forEach((details, index) => (details.open = unfolded[index] ?? details.open));
  fresh.querySelectorAll(".scroll").forEach((area, index) => (area.scrollLeft = scrolled[index] ?? 0));
}

/**
 * @param {Element} main
 * @param {Element[]} parts
 */
function show(main, parts) {
  const ids = parts.map((part) => part.id);
  [...main.children].filter((old) => !ids.includes(old.id)).forEach((old) => old.remove());
  parts.forEach((part, index) => {
    const old = document.getElementById(part.id);
    if (old === null) {
      main.insertBefore(part, main.children[index] ?? null);
    } else if (!isInUse(old) && !old.isEqualNode(part)) {
      replace(old, part);
    }
  });
}

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  const page = response?.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  const [main, fresh] = [document.querySelector("main"), page?.querySelector("main")];
  document.getElementById("stale")?.toggleAttribute("hidden", Boolean(fresh));
  if (main && fresh) {
    show(main, [...fresh.children]);
  }
}

/**
 * @param {HTMLElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  const code = button.closest(".snippet")?.querySelector("pre");
  if (!code) {
    return;
  }
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // The clipboard is closed to pages that did not come over HTTPS.
    getSelection()?.selectAllChildren(code);
    button.textContent = "Selected: press Ctrl-C";
  }
}

document.addEventListener("click", (event) => {
  if (event.target instanceof HTMLElement && event.target.hasAttribute("data-copy")) {
    void copy(event.target);
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.focus();
  }
});

setInterval(() => void (document.hidden || refresh()), REFRESH_MS);
