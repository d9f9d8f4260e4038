const [model, messages, composer, character, errorBox, restart] = [
  "model", "messages", "composer", "character", "error", "restart",
].map((id) => document.getElementById(id));
const send = composer.querySelector("button");
const chatHistory = [];

function add(bubble) {
  messages.append(bubble);
  messages.scrollTop = messages.scrollHeight;
  return bubble;
}

function showCandidates(reply, bubble) {
  for (const button of messages.querySelectorAll("button")) button.ariaPressed = button === bubble;
  const ranked = reply.candidates.toSorted((a, b) => b.reward - a.reward);
  const [high, low] = [ranked[0].reward, ranked.at(-1).reward];
  document.getElementById("candidates").replaceChildren(...ranked.map((candidate, place) => {
    const card = element("div", place ? "candidate" : "candidate chosen");
    card.append(element("p", "blank", candidate.text));
    if (candidate.reward !== null) {
      const [row, bar, fill] = ["reward small", "bar", ""].map((className) => element("div", className));
      fill.style.width = `${high > low ? 6 + (94 * (candidate.reward - low)) / (high - low) : 100}%`;
      bar.append(fill);
      row.append(bar, element("span", "", candidate.reward.toFixed(3)));
      card.append(row);
    }
    return card;
  }));
  document.getElementById("about").textContent =
    `${reply.model_name}: best of ${ranked.length} in ${reply.seconds.toFixed(1)} s, ` +
    `with ${reply.input_tokens} tokens in${reply.input_cut ? " (cut)" : ""} ` +
    `and ${reply.output_tokens} out${reply.reply_capped ? " (capped)" : ""}.`;
  const input = document.getElementById("input");
  input.hidden = false;
  input.querySelector("pre").textContent = reply.model_input;
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  const message = composer.message.value.trim();
  if (!message || send.disabled) return;
  const request = { ...Object.fromEntries(new FormData(character)), chat_history: [...chatHistory, { sender: "user", message }] };
  const [sent, placeholder] = [add(element("div", "message user", message)), add(element("div", "message", "…"))];
  composer.message.value = "";
  showError(errorBox, "");
  send.disabled = restart.disabled = true;
  try {
    const reply = await call(`/chat/${model.value}`, { method: "POST", body: JSON.stringify(request) });
    chatHistory.push({ sender: "user", message }, { sender: "bot", message: reply.model_output });
    const bubble = add(element("button", "message blank", reply.model_output));
    bubble.addEventListener("click", () => showCandidates(reply, bubble));
    showCandidates(reply, bubble);
  } catch (error) {
    sent.remove();
    composer.message.value = [message, composer.message.value].join("\n").trim();
    showError(errorBox, error.message);
  }
  placeholder.remove();
  send.disabled = restart.disabled = false;
});

composer.message.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    composer.requestSubmit();
  }
});

restart.addEventListener("click", () => {
  chatHistory.length = 0;
  messages.replaceChildren();
  document.getElementById("candidates").replaceChildren();
  document.getElementById("about").textContent = "";
  document.getElementById("input").hidden = true;
  composer.message.focus();
});
