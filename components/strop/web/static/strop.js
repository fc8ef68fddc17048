// Keys press the buttons that name them.
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const key = CSS.escape(event.key.toLowerCase());
  document.querySelector(`button[data-keys~="${key}"]`)?.click();
});

// A panel that needs a model is rendered by a request of its own, so that the page never waits for it.
for (const panel of document.querySelectorAll("[data-load]")) {
  fetch(new URL(panel.dataset.load, location.origin))
    .then((response) => (response.ok ? response.text() : Promise.reject()))
    .then((html) => (panel.innerHTML = html))
    .catch(() => (panel.querySelector(".empty").textContent = "This could not be loaded. See the server's log."));
}
