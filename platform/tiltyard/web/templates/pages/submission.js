const log = document.getElementById("log");
log.scrollTop = log.scrollHeight;

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

async function poll() {
  const { id, state } = document.getElementById("overview").dataset;
  const progress = await call(`/submissions/${id}/news?after=${log.children.length}`);
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  log.append(...progress.logs.map((line) => element("div", line.level, `${line.timestamp.slice(11, 19)} ${line.entry}`)));
  if (isAtEnd) log.scrollTop = log.scrollHeight;
  if (state !== [progress.status, progress.stage, progress.queue_position].join(" ")) await refresh("overview", "figures");
  return progress.status;
}

(async () => {
  let status;
  while (status !== "torndown") {
    await pause(1.5);
    if (!document.hidden) status = await poll().catch(() => status);
  }
})();
