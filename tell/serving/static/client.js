// Talks to the server. Every failure becomes an Error whose message can be shown as it is.

const NO_ANSWER = "The server did not answer. Check that it is still running, and try again.";

export class TokenNeeded extends Error {}

/** The link that the server prints ends in #token=..., a part of a URL that browsers never send. */
export function takeTokenFromLink() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    keepToken(decodeURIComponent(token));
    history.replaceState(null, "", location.pathname);
  }
}

export function keepToken(token) {
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, ""));
}

export async function health() {
  return (await send("health")).json();
}

/** Yields {article} and then a {photo} for each, as the server finishes them. */
export async function* captions(body, signal) {
  const token = sessionStorage.getItem("token");
  const headers = { Accept: "application/x-ndjson", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await send("api/caption", { method: "POST", body, headers, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(noAnswer);
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function send(path, options) {
  const response = await fetch(path, options).catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 401) {
    const reason = sessionStorage.getItem("token") ? "That token is wrong." : "This server needs a token.";
    throw new TokenNeeded(`${reason} Enter the one that was printed when the server started.`);
  }
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The server answered with status ${response.status}. Try again.`);
}

function noAnswer() {
  throw new Error(NO_ANSWER);
}
