// Paper has nothing to click, so tables and anchors are unfolded for it. Items print as they were left.

window.addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details:not([open], .item, .source, .more)")) {
    details.open = true;
    window.addEventListener("afterprint", () => (details.open = false), { once: true });
  }
});
