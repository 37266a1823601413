// A list of items with filters, search and pages. The address is its only state, so a link lands on what was seen.
// Only one page of items is in the document, and an item's details only once it is opened.

const PAGE = 50;
const LONGEST_ID = 34; // letters on one line; a longer id wraps
const $ = (id) => document.getElementById(id);
const counted = (count) => count.toLocaleString("en");
const RANK = { fail: 0, undetermined: 1, pass: 2 };

// `unlisted` gives the ids that the list leaves out, by the reason.
const { criteria, by, blocks, items, images, unlisted = {}, wrong } = JSON.parse($("data").textContent);
const imageSource = (name) => images[name];

/** A menu for each `--by` column. */
function sliceMenus() {
  return by.map((column, index) => {
    const values = [...new Set(items.map((item) => item.slices[index]))].sort(new Intl.Collator("en", { numeric: true }).compare);
    const options = values.map((value) => ({ value, text: value, test: (item) => item.slices[index] === value }));
    return { key: `by.${column}`, label: column, any: `Any ${column}`, options };
  });
}

/** The options that some item meets, each with its count. */
function withCounts(options) {
  return options.flatMap((option) => {
    const count = items.filter(option.test).length;
    return count ? [{ ...option, text: `${option.text} (${counted(count)})` }] : [];
  });
}

function drawMenu({ key, label, any, options }) {
  const menu = Object.assign(el("select"), { id: key, ariaLabel: label, autocomplete: "off" });
  if (any) menu.append(new Option(any, ""));
  for (const { text, value } of options) menu.append(new Option(text, value));
  return menu;
}

/**
 * `menus` are { key, label, any, options: [{ value, text, test }] }, and `orders` are { value, text, compare }.
 * `drawRow` gives an item's { verdict, result, chips, figure }, and `drawOpened` its details.
 */
function listItems({ menus: ownMenus, orders, search, drawRow, drawOpened }) {
  const menus = [...ownMenus, ...sliceMenus()];
  const orderMenu = { key: "order", label: "Order", options: [...orders, { value: "input", text: "Input order", compare: () => 0 }] };
  const controls = new Map([["q", $("search")], ...[...menus, orderMenu].map((menu) => [menu.key, drawMenu(menu)])]);
  const chosen = (menu) => menu.options.find((option) => option.value === controls.get(menu.key).value);
  const unset = (key) => (key === "order" ? orders[0].value : "");
  const isFiltered = () => [...controls].some(([key, control]) => key !== "order" && control.value);

  let matching = items;
  let page = 0;
  let opened = new Set(); // ids, the latest last

  function filter() {
    const query = $("search").value.trim();
    const tests = [search(query), ...menus.map(chosen).filter(Boolean).map((option) => option.test)];
    const inOrder = chosen(orderMenu).compare;
    matching = items.filter((item) => tests.every((test) => test(item)));
    matching.sort((a, b) => (b.id === query) - (a.id === query) || inOrder(a, b));
  }

  function show(wanted) {
    const pages = Math.max(1, Math.ceil(matching.length / PAGE));
    page = Math.min(Math.max(wanted, 0), pages - 1);
    const shown = matching.slice(page * PAGE, (page + 1) * PAGE);
    opened = new Set([...opened].filter((id) => shown.some((item) => item.id === id)));

    const range = `${counted(page * PAGE + 1)} to ${counted(page * PAGE + shown.length)} of ${counted(matching.length)}`;
    const among = matching.length < items.length ? ` that match, among ${counted(items.length)}` : "";
    $("count").textContent = shown.length ? `Items ${range}${among}` : "No item matches.";
    const settings = [...controls.values()].filter((control) => control.value);
    const rest = pages > 1 ? ` The other ${counted(matching.length - shown.length)} are not printed.` : "";
    $("settings").textContent = settings.map((own) => `${own.ariaLabel}: ${own.selectedOptions?.[0].text ?? own.value}.`).join(" ") + rest;
    $("clear").hidden = !isFiltered();
    $("list").style.setProperty("--id-width", `${Math.min(LONGEST_ID, Math.max(4, ...shown.map((item) => item.id.length)))}ch`);
    $("list").replaceChildren(...shown.map(drawItem));
    preparePanes();
    for (const pager of document.querySelectorAll(".pages")) {
      const [previous, place, next] = pager.children;
      pager.hidden = pages === 1;
      place.textContent = `Page ${counted(page + 1)} of ${counted(pages)}`;
      Object.assign(previous, { disabled: page === 0, onclick: () => turn(-1) });
      Object.assign(next, { disabled: page === pages - 1, onclick: () => turn(1) });
    }
  }

  function drawItem(item) {
    const { verdict, result, chips, figure } = drawRow(item);
    const reply = blocks[result.blocks.at(-1)]?.parts.at(-1)?.text.slice(0, 300).replace(RegExp(IMAGE, "g"), "[image]");
    const cells = [verdict, el("span", "id", item.id), el("span", "start", reply), el("span", "chips", chips), el("span", "overall figure", figure)];
    const details = el("details", "item", el("summary", "", cells));
    const link = Object.assign(el("a", "small", "Link to this item"), { href: `#${new URLSearchParams({ item: item.id })}` });
    const fill = () => {
      details.append(el("div", "opened", el("div", "title", el("h3", "", item.id), link), drawOpened(item)));
      setBesideSteps(details);
    };
    details.dataset.id = item.id;
    details.open = opened.has(item.id);
    if (details.open) fill();
    details.addEventListener("toggle", () => {
      if (!details.isConnected || details.open === opened.has(item.id)) return;
      if (!details.querySelector(".opened")) fill();
      preparePanes();
      if (details.open) opened.add(item.id);
      else opened.delete(item.id);
      writeAddress();
    });
    return details;
  }

  /** A long text scrolls in a pane of its own, which can be reached by key. It starts at its first quote or difference. */
  function preparePanes() {
    for (const pane of $("list").querySelectorAll(".item[open] :is(.block > div, .machine > .text, .judgments)")) {
      if (pane.tabIndex === 0 || pane.scrollHeight <= pane.clientHeight) continue;
      pane.tabIndex = 0;
      const first = pane.querySelector(".block :is(mark, ins, del)");
      if (first) pane.scrollTop = first.getBoundingClientRect().top - pane.getBoundingClientRect().top - 40;
      else if (pane.matches(".opened > .turns-block > div")) pane.scrollTop = pane.scrollHeight; // what both replies answer
    }
  }

  function writeAddress() {
    const address = new URLSearchParams();
    for (const [key, control] of controls) if (control.value !== unset(key)) address.set(key, control.value);
    if (page) address.set("page", page + 1);
    for (const id of opened) address.append("item", id);
    history.replaceState(null, "", `#${address}`);
  }

  /** Sets the controls, and returns what the address asks for that this report does not have. */
  function setControls(address) {
    const lacking = [];
    for (const [key, control] of controls) {
      control.value = address.get(key) ?? unset(key);
      if (control.selectedIndex !== -1) continue;
      control.value = unset(key);
      lacking.push(`${control.ariaLabel.toLowerCase()} “${address.get(key)}”`);
    }
    return lacking;
  }

  function readAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const lacking = setControls(address);
    const target = address.getAll("item").at(-1);
    const positionOfTarget = () => matching.findIndex((item) => item.id === target);
    filter();
    const whyUnlisted = Object.keys(unlisted).find((why) => unlisted[why].includes(target));
    if (target !== undefined && !items.some((item) => item.id === target)) {
      if (!whyUnlisted) lacking.push(`id “${target}”`);
    } else if (target !== undefined && positionOfTarget() < 0) {
      setControls(new URLSearchParams()); // the item matters more than filters that no longer hold it
      filter();
    }
    opened = new Set(address.getAll("item"));
    const position = positionOfTarget();
    show(position < 0 ? Number.parseInt(address.get("page")) - 1 || 0 : Math.floor(position / PAGE));
    const ignored = lacking.length ? `The link asks for what no item here has: ${lacking.join(", ")}. That part is ignored.` : "";
    $("astray").textContent = whyUnlisted ? `The item “${target}” is not listed, since ${whyUnlisted}. ${ignored}` : ignored;
    $("astray").hidden = !$("astray").textContent;
  }

  function land() {
    readAddress();
    if (!location.hash.includes("=")) return;
    const item = [...$("list").children].find((details) => details.dataset.id === [...opened].at(-1));
    (item ?? $("items")).scrollIntoView();
    (item ?? $("list")).querySelector("summary")?.focus({ preventScroll: true });
  }

  function refilter() {
    $("astray").hidden = true;
    filter();
    show(0);
    writeAddress();
  }

  function turn(step) {
    show(page + step);
    writeAddress();
    $("items").scrollIntoView();
    $("list").querySelector("summary").focus({ preventScroll: true });
  }

  const absent = Object.values(images).filter((image) => !image.src).length;
  if (absent) $("filters").before(el("p", "notice undetermined", `This page lacks ${counted(absent)} of the items' images. Each says why in its place.`));
  $("filters").append(...[...controls.values()].slice(1));
  $("filters").addEventListener("input", refilter);
  $("clear").addEventListener("click", () => {
    setControls(new URLSearchParams({ order: controls.get("order").value }));
    refilter();
    $("search").focus();
  });
  // A link to a section leaves the list as it is, and the address goes on holding that.
  window.addEventListener("hashchange", () => ($(location.hash.slice(1)) ? writeAddress() : land()));
  window.addEventListener("resize", preparePanes);
  // A link to the present address changes nothing, and so sends no event.
  document.addEventListener("click", (event) => {
    if (location.hash.includes("=") && event.target.closest("a")?.hash === location.hash) land();
  });
  land();
}
