// What makes the page more pleasant. Reading and saving work without any of it.

const POLL_MS = 2000;
// The most that the server takes as one change.
const BATCH_FILES = 1000;
const BATCH_BYTES = 100 * 1024 * 1024;

const one = (selector, under = document) => under.querySelector(selector);
const all = (selector, under = document) => [...under.querySelectorAll(selector)];
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

// Times

function showTimes() {
  for (const time of all("time")) {
    const moment = new Date(time.dateTime);
    const minutes = Math.floor((Date.now() - moment) / 60_000);
    const local = (options) => moment.toLocaleString(undefined, options);
    time.title = local({ dateStyle: "full", timeStyle: "long" });
    if (minutes < 1) time.textContent = "just now";
    else if (minutes < 60) time.textContent = `${counted(minutes, "minute")} ago`;
    else if (moment.toDateString() === new Date().toDateString()) time.textContent = local({ timeStyle: "short" });
    else time.textContent = local({ dateStyle: "medium", timeStyle: "short" });
  }
}

// Menus, selection and keys

function closeMenus(but) {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(but);
}

function showSelection() {
  const boxes = all("[name=pick]");
  const picked = boxes.filter((box) => box.checked).length;
  for (const label of all("[data-picked]")) label.textContent = `${picked} selected`;
  for (const box of all("[data-pick-all]")) {
    Object.assign(box, { checked: picked === boxes.length, indeterminate: picked > 0 && picked < boxes.length });
  }
}

function enliven() {
  for (const part of all("[data-with-script], [data-pick-all]")) part.hidden = false;
  showTimes();
  showSelection();
}

async function copy(button) {
  const field = one("input", button.parentElement);
  field.select();
  // Only a page that came over TLS has a clipboard.
  await (navigator.clipboard?.writeText(field.value) ?? Promise.reject()).catch(() => document.execCommand("copy"));
  button.textContent = "Copied";
}

document.addEventListener("click", (event) => {
  const { target } = event;
  // The second click of two can land on the next page, on the button of something else.
  if (event.detail > 1 && target.closest("form[method=post] button")) event.preventDefault();
  closeMenus(target);
  if (target.matches("[data-copy]")) copy(target);
});

document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".menu[open]")) one("input:not([type=hidden], [type=file])", target)?.focus();
}, true);

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-pick-all]")) for (const box of all("[name=pick]")) box.checked = target.checked;
  if (target.matches("[webkitdirectory]")) upload([...target.files].map((file) => [file.webkitRelativePath, file]));
  showSelection();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    one(".menu[open] > summary")?.focus();
    closeMenus(null);
  } else if (event.key === "/" && !event.target.matches("input, textarea, select") && one("[name=q]")) {
    event.preventDefault();
    one("[name=q]").focus();
  } else if (event.key === "s" && (event.ctrlKey || event.metaKey) && one("#editor")) {
    event.preventDefault();
    one("#editor").requestSubmit();
  }
});

// Uploads

const uploadForm = () => one("form[data-check]");
let isUploading = false;

// Resolves to whether the person chose `action`.
function ask(title, content, action) {
  const buttons = [element("button", { value: "", autofocus: true }, action ? "Cancel" : "Close")];
  if (action) buttons.unshift(element("button", { value: "yes", className: "primary" }, action));
  const form = element("form", { method: "dialog", className: "tools confirm" }, ...buttons);
  const dialog = element("dialog", {}, element("h2", {}, title), ...content, form);
  document.body.append(dialog);
  dialog.showModal();
  showTimes();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

function refusal(html) {
  const notice = one("[role=alert]", parsed(html));
  return new Error(notice?.textContent ?? "The server did not answer. Check your connection, and try again.");
}

// The server keeps only small files in memory.
function* batches(files) {
  let [batch, bytes] = [[], 0];
  for (const entry of files) {
    const size = Math.min(entry[1].size, 1024 * 1024);
    if (batch.length === BATCH_FILES || bytes + size > BATCH_BYTES) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(entry);
    bytes += size;
  }
  yield batch;
}

// Resolves to the URL of the page that says so.
function send(batch, at, isConfirmed, onProgress) {
  const [body, request] = [new FormData(), new XMLHttpRequest()];
  body.append("csrf", uploadForm().elements.csrf.value);
  body.append("at", at);
  body.append("confirmed", isConfirmed);
  for (const [name, file] of batch) body.append("files", file, name);
  request.upload.addEventListener("progress", ({ loaded, total }) => onProgress(loaded / total));
  return new Promise((resolve, reject) => {
    request.addEventListener("loadend", () => {
      if (request.status === 200) resolve(request.responseURL);
      else if (request.status === 409) reject(new Error("Someone has just added a file of the same name. Try again."));
      else reject(refusal(request.responseText));
    });
    request.open("POST", uploadForm().action);
    request.send(body);
  });
}

async function sendAll(files, progress) {
  const body = JSON.stringify(files.map(([name, file]) => [name, file.size]));
  const headers = { "content-type": "application/json" };
  const checked = await fetch(uploadForm().dataset.check, { method: "POST", headers, body });
  if (!checked.ok) throw refusal(await checked.text());
  const { at, warnings } = await checked.json();
  if (warnings && !(await ask("Before you upload", parsed(warnings).body.childNodes, "Upload anyway"))) return null;
  const bar = element("progress", { max: files.length, value: 0 });
  progress.panel.append(`Uploading ${counted(files.length, "file")}`, bar);
  document.body.append(progress.panel);
  let url = null;
  for (const batch of batches(files)) {
    url = await send(batch, at, Boolean(warnings), (share) => {
      bar.value = progress.saved + share * batch.length;
    });
    progress.saved += batch.length;
  }
  return url;
}

// Each is a path from this folder, and its file. Git's own folder is no part of a project.
async function upload(chosen) {
  const files = chosen.filter(([name]) => !/(^|\/)(\.git|\.DS_Store)(\/|$)/.test(name));
  if (isUploading) return void ask("Another upload is under way", ["Wait for it, and drop these again."]);
  if (files.length === 0) return void ask("Nothing to upload", ["There are no files in what you chose."]);
  const progress = { saved: 0, panel: element("div", { className: "panel uploading", role: "status" }) };
  closeMenus(null);
  isUploading = true;
  const url = await sendAll(files, progress).catch((error) => {
    const title = progress.saved ? `Only ${counted(progress.saved, "file")} were uploaded` : "Nothing was uploaded";
    ask(title, [element("p", { className: "notice bad", role: "alert" }, error.message)]);
  });
  isUploading = false;
  progress.panel.remove();
  if (url) location.assign(url);
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((done, fail) => entry.file(done, fail))]];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    const inner = await new Promise((done, fail) => reader.readEntries(done, fail));
    if (inner.length === 0) return found.flat();
    found.push(...(await Promise.all(inner.map(filesIn))));
  }
}

document.addEventListener("submit", (event) => {
  if (event.target !== uploadForm()) return;
  event.preventDefault();
  upload([...event.target.elements.files.files].map((file) => [file.name, file]));
});

for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, async (event) => {
    if (!uploadForm() || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", kind === "dragover");
    if (kind !== "drop") return;
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    Promise.all(found.map(([entry, file]) => (entry ? filesIn(entry) : [[file.name, file]]))).then(
      (files) => upload(files.flat()),
      (error) => ask("Nothing was uploaded", [`What you dropped cannot be read: ${error.message}`]),
    );
  });
}

let hasUnsavedText = false;

for (const kind of ["input", "submit"]) {
  one("#editor")?.addEventListener(kind, () => {
    hasUnsavedText = kind === "input";
  });
}

addEventListener("beforeunload", (event) => {
  if (isUploading || hasUnsavedText) event.preventDefault();
});

// Keeping the page current

const pulseUrl = one("[data-pulse-url]")?.dataset.pulseUrl;
let [shownPulse, shownHead] = [null, one("[data-head]")?.dataset.head];

// As the server sent them. A part that is the same stays, with its focus and any click that is under way.
const sources = new Map(all("[data-live]").map((part) => [part.dataset.live, part.outerHTML]));

const identity = (control) => control.href ?? control.ariaLabel ?? control.form?.action ?? control.parentElement.id;

// False if the person is busy with a part that would be replaced.
async function refresh() {
  const busy = "[data-live] :is(.menu[open], form[method=post]:hover), [data-live]:active, [name=pick]:checked, dialog";
  const isBusy = () => one(busy) || !getSelection().isCollapsed;
  if (isBusy()) return false;
  const reply = await fetch(location.href);
  const fresh = parsed(await reply.text());
  if (!reply.ok || isBusy()) return false;
  for (const old of all("[data-live]")) {
    const part = one(`[data-live="${old.dataset.live}"]`, fresh);
    if (!part || sources.get(old.dataset.live) === part.outerHTML) continue;
    sources.set(old.dataset.live, part.outerHTML);
    const focused = old.contains(document.activeElement) && identity(document.activeElement);
    for (const { id } of all("details[id][open]", old)) one(`#${CSS.escape(id)}`, part)?.setAttribute("open", "");
    old.replaceWith(part);
    if (focused) all("a, button, input, summary", part).find((own) => identity(own) === focused)?.focus({ preventScroll: true });
  }
  enliven();
  return true;
}

async function poll() {
  const reply = await fetch(pulseUrl);
  if (!reply.ok) return;
  const pulse = await reply.text();
  const isSame = shownPulse ? pulse === shownPulse : pulse.startsWith(`${shownHead} `) && !one("[data-live=presence]");
  if ((isSame && !one("[data-incomplete]")) || (await refresh())) shownPulse = pulse;
}

async function keepCurrent() {
  if (!document.hidden) await poll().catch(() => {});
  showTimes();
  setTimeout(keepCurrent, POLL_MS);
}

// The back button can bring a page out of memory, after its sign-in has ended.
addEventListener("pageshow", async ({ persisted }) => {
  if (!persisted) return;
  document.documentElement.hidden = true;
  const isTyped = one("#editor") && (!pulseUrl || (await fetch(pulseUrl).catch(() => null))?.status !== 401);
  if (isTyped) document.documentElement.hidden = false;
  else location.reload();
});

// Keeping one's place

function keepPlace() {
  const url = new URL(location);
  const isBack = url.searchParams.has("saved");
  // Or else loading it again would say again that something was saved.
  for (const key of ["saved", "left", "kept", "changed"]) url.searchParams.delete(key);
  history.replaceState(null, "", url);
  const key = `${url.pathname} ${url.searchParams.get("page") ?? 1}`;
  if (isBack && one(".listing")) scrollTo(0, Number(sessionStorage.getItem(key)));
  if (one(".listing")) addEventListener("pagehide", () => sessionStorage.setItem(key, scrollY));
  // A link to a PDF's page is for its viewer, where there is one.
  if (url.hash && one(".viewer")?.offsetParent) addEventListener("load", () => scrollTo(0, 0));
}

enliven();
keepPlace();
if (pulseUrl && one("main [data-live]:not(nav)")) setTimeout(keepCurrent, POLL_MS / 4);
