// Reads a payment provider for Nightjar, page by page, and exits when no page is left. It needs Node.js 18 or later.
//
//   NIGHTJAR_URL=http://127.0.0.1:8080 NIGHTJAR_API_TOKEN=... PROVIDER_URL=... node worker.mjs
import { hostname } from "node:os";

const { NIGHTJAR_URL, NIGHTJAR_API_TOKEN, PROVIDER_URL } = process.env;

// Replace this with a call to your provider. It returns { records, next_cursor }.
async function read({ account_id, window_start, window_end, cursor }) {
  const query = new URLSearchParams({ account: account_id, from: window_start, to: window_end, cursor: cursor ?? "" });
  const response = await fetch(`${PROVIDER_URL}?${query}`, { signal: AbortSignal.timeout(30_000) });
  if (!response.ok) throw new Error(`the provider answered ${response.status}`);
  return response.json();
}

async function call(method, path, body, headers) {
  const response = await fetch(NIGHTJAR_URL + path, {
    method,
    headers: { authorization: `Bearer ${NIGHTJAR_API_TOKEN}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  // 204: there is no page. 409: the lease ran out, and the page is someone else's now.
  if (response.status === 204 || response.status === 409) return null;
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

const claim = () => call("POST", "/reconciliation-pages/claim", { worker_id: `${hostname()}:${process.pid}`, lease_seconds: 60 });

for (let page; (page = await claim()); ) {
  const { run_key, page_id, lease_token } = page;
  const outcome = await read(page).then(
    ({ records, next_cursor }) => ({ status: "succeeded", records, next_cursor }),
    (error) => ({ status: "failed", error: error.message }),
  );
  await call("PUT", `/reconciliation-pages/${page_id}/result`, { run_key, lease_token, ...outcome }, { "idempotency-key": lease_token });
}
