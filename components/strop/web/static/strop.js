// A key presses the button that names it, unless it is part of a shortcut or is being typed.
addEventListener("keydown", (event) => {
  const held = event.repeat || event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;
  if (held || event.target.matches("input, textarea, select")) return;
  document.querySelector(`button[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});

// A page acts once, so a double click is one act. It also signs the act with the pen (see sign_ins.py).
let sent = false;
addEventListener("pageshow", () => (sent = false));
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (sent) return event.preventDefault();
  sent = true;
  setTimeout(() => (sent = false), 5000);
  if ("newPen" in form.dataset) localStorage.pen ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "pen", value: localStorage.pen ?? "" }));
});
addEventListener("click", (event) => {
  // The second half of a slow double click would land on the next page's button.
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
  if (event.target.matches("[data-back]")) history.back();
  const linked = event.target.closest("a[href^='#']");
  if (linked) document.querySelector(linked.hash)?.setAttribute("open", "");
});
addEventListener("change", (event) => event.target.matches("[data-submits]") && event.target.form.requestSubmit());

// A text that the style sheet cuts short gets a button that shows the rest.
const clamps = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollHeight <= target.clientHeight + 1) continue;
    clamps.unobserve(target);
    const more = Object.assign(document.createElement("button"), { type: "button", className: "link more", textContent: "Show all" });
    more.onclick = () => (more.textContent = target.classList.toggle("clamp") ? "Show all" : "Show less");
    target.after(more);
  }
});
document.querySelectorAll(".clamp").forEach((text) => clamps.observe(text));

// A panel with a chart or a model is rendered by a request of its own, so that the page never waits for it.
for (const panel of document.querySelectorAll("[data-load]")) {
  const address = new URL(panel.dataset.load, location.origin);
  address.searchParams.set("width", Math.max(panel.clientWidth, 200));
  fetch(address, { headers: { accept: "text/html" }, redirect: "error" })
    .then((response) => (response.ok ? response.text() : Promise.reject()))
    .then((html) => (panel.innerHTML = html))
    .catch(() => (panel.querySelector(".empty").textContent = "This could not be loaded. Reload the page, or see the server's log."));
}
