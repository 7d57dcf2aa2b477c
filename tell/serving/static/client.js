// Talks to the server. Every failure becomes an Error whose message can be shown as it is.

const NO_ANSWER = "The server did not answer. Check that it is still running, and try again.";
const BUSY_FOR_MS = 2000;

/** A failure that any other request would meet too, as opposed to a fault of one photo. */
export class Unavailable extends Error {}
export class TokenNeeded extends Unavailable {}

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

/** Posts `fields` as a form. A list repeats its field, and a field that is null is left out. */
export function post(route, fields, signal) {
  const body = new FormData();
  for (const [key, value] of Object.entries(fields)) {
    for (const each of [value ?? []].flat()) body.append(key, each);
  }
  const token = sessionStorage.getItem("token");
  return send(`api/${route}`, { method: "POST", body, signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
}

export async function ask(route, fields, signal) {
  return (await post(route, fields, signal)).json().catch(noAnswer);
}

/** The file in a `data:` URL. */
export function decoded(url, name) {
  const [head, digits] = url.split(",");
  const bytes = Uint8Array.from(atob(digits), (character) => character.charCodeAt(0));
  return new File([bytes], name, { type: head.match(/^data:([^;]*)/)[1] });
}

export const megabytes = (bytes) => `${Number((bytes / 1e6).toFixed(1))} MB`;

async function send(path, options) {
  const response = await fetch(path, options).catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 503) {
    await new Promise((resolve) => setTimeout(resolve, BUSY_FOR_MS));
    return send(path, options);
  }
  if (response.status === 401) {
    const reason = sessionStorage.getItem("token") ? "That token is wrong." : "This server needs a token.";
    throw new TokenNeeded(`${reason} Enter the one that was printed when the server started.`);
  }
  const { error } = await response.json().catch(() => ({}));
  if (!error && response.status === 413) throw new Error("A proxy before the server refused this as too large.");
  throw error ? new Error(error) : new Unavailable(`The server answered with status ${response.status}. Try again.`);
}

function noAnswer() {
  throw new Unavailable(NO_ANSWER);
}
