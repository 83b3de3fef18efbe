// HTTP client for the node that served the page, and storage of the API token.

const tokenKey = "quorumgate.token";
const timeoutMs = 8000;

export class ApiError extends Error {
  // status is 0 if there was no response.
  constructor(message, status) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (secret) => sessionStorage.setItem(tokenKey, secret),
  clear: () => sessionStorage.removeItem(tokenKey),
};

// extractLinkToken returns the token of a sign-in link and removes it from the address bar. The
// token is in the URL fragment, which browsers do not send to servers.
export function extractLinkToken() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("token");
  if (secret !== null) history.replaceState(null, "", location.pathname);
  return secret;
}

export async function callApi(path, { method = "GET", body, secret = token.get() } = {}) {
  // fetch would reject such a header with an error that is indistinguishable from a network
  // failure.
  if (!/^[!-~]+$/.test(secret))
    throw new ApiError("a token must contain only printable ASCII characters, without spaces", 401);
  let response, text;
  try {
    response = await fetch(`..${path}`, {
      method,
      headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(timeoutMs),
    });
    text = await response.text();
  } catch {
    throw new ApiError(`the node at ${location.host} does not respond`, 0);
  }
  if (response.ok) return JSON.parse(text);
  const isProblem = response.headers.get("Content-Type") === "application/problem+json";
  throw new ApiError(
    isProblem ? JSON.parse(text).detail : `the server returned status ${response.status}`,
    response.status,
  );
}

// startPolling calls refresh immediately and then intervalMs after each call. It pauses while the
// tab is hidden.
export async function startPolling(intervalMs, refresh) {
  for (;;) {
    await refresh().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    if (document.hidden)
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

// discardStaleResults returns a function that calls load and passes the result to onResult or
// onError, unless a later call has started in the meantime.
export function discardStaleResults(load, onResult, onError) {
  let latestCallId = 0;
  return async () => {
    const callId = ++latestCallId;
    await load().then(
      (result) => callId === latestCallId && onResult(result),
      (error) => callId === latestCallId && onError(error),
    );
  };
}
