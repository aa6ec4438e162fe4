// Runs in the page that is shown while Postgres is down, and opens what was asked for once it is back.

const POLL_SECONDS = 4;

setInterval(async () => {
  const reply = await fetch("/healthz").catch(() => null);
  if (reply?.ok) location.reload();
}, POLL_SECONDS * 1000);
