// Asking what to do with an answer that was entered and not saved, before the page leaves its item.

import { $ } from "./dom.js";
import { labelOf, unsavedInWords } from "./drafts.js";
import { shortLabel } from "./state.js";

/** Resolves to `save`, `discard` or `stay`. */
export function askAboutUnsaved(question) {
  const label = shortLabel(labelOf(question));
  $("unsaved-title").textContent = `Save ${unsavedInWords(question)} for ${question.name}?`;
  $("unsaved-text").textContent = `If you discard it, ${label ? `the label stays ${label}` : "there is no label"}.`;

  const dialog = $("unsaved");
  dialog.returnValue = "";
  dialog.onkeydown = (event) => {
    if (event.key.toLowerCase() !== "d" || event.ctrlKey || event.metaKey) return;
    // On the page behind, this key may tick an entry.
    event.stopPropagation();
    dialog.close("discard");
  };
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue || "stay")));
}
