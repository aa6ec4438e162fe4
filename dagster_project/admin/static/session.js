// Runs in Dagster's pages, and leaves for the sign-in page when the session has ended.

const POLL_SECONDS = 4;

setInterval(async () => {
  const reply = await fetch("/session").catch(() => null);
  if (reply?.status !== 401) return;
  location.replace(
    `/sign-in?${new URLSearchParams({ ended: 1, then: location.pathname + location.search })}`,
  );
}, POLL_SECONDS * 1000);
