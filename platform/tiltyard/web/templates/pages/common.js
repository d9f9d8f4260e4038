"use strict";
const root = document.body.dataset.root;

// Text goes in as text, never as markup.
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

async function call(path, options = {}) {
  const response = await fetch(root + path, options).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? `The service answered HTTP ${response.status}.`);
  return body;
}

function showError(box, message) {
  box.textContent = message;
  box.hidden = !message;
}

// Replaces elements with the same ones from a fresh copy of this page.
async function refresh(...ids) {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of ids.map((id) => fresh.getElementById(id))) {
    if (part) document.getElementById(part.id).replaceWith(part);
  }
}

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
