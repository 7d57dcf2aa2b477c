// Sends the form, and says in words how the work is going.

import { addCard } from "./card.js";
import { TokenNeeded, captions, health, keepToken, takeTokenFromLink } from "./client.js";
import { count } from "./dom.js";
import { StoryForm, megabytes } from "./form.js";

const part = (id) => document.getElementById(id);
const form = new StoryForm(part("story"));
let limits = null;
let current = new AbortController();

function say(text, isWorking = false) {
  part("status").textContent = text;
  part("status").classList.toggle("working", isWorking);
}

function complain(error) {
  say("");
  part("problem").textContent = error.message;
  if (error instanceof TokenNeeded) {
    part("token-field").hidden = false;
    part("token").focus();
  }
}

/** Gives up the request under way, if any. */
function startAfresh() {
  current.abort();
  current = new AbortController();
  part("problem").textContent = "";
  say("");
  return current.signal;
}

/** The earlier captions, and any edits to them, stay until the server has taken the new request. */
async function writeCaptions() {
  const signal = startAfresh();
  try {
    const isExample = form.showsExample;
    const request = form.request(limits);
    if (part("token").value) keepToken(part("token").value);
    say(form.byUrl ? "Fetching the page…" : "Sending the article…", true);
    let article, total, failed = 0;
    for await (const line of captions(request, signal)) {
      if (signal.aborted) return;
      if (line.article) {
        ({ article, total } = line);
        part("token-field").hidden = true;
        part("cards").replaceChildren();
      } else {
        addCard(part("cards"), article, line.photo);
        failed += Boolean(line.photo.error);
      }
      const done = part("cards").children.length;
      if (done < total) say(total > 1 ? `Captioning photo ${done + 1} of ${total}…` : "Captioning the photo…", true);
    }
    say(summary(total - failed, failed, article.photos_left_out, isExample));
  } catch (error) {
    if (!signal.aborted) complain(error);
  }
}

function summary(written, failed, leftOut, isExample) {
  return [
    `Wrote ${count(written, "caption")}.`,
    failed && `${count(failed, "photo")} got none.`,
    leftOut && `The page has ${count(leftOut, "more photo")}, past this server's limit.`,
    isExample && "This example is synthetic, and its people are invented.",
  ]
    .filter(Boolean)
    .join(" ");
}

async function describeServer() {
  const server = await health();
  limits = server.limits;
  part("model").hidden = false;
  part("model").querySelector("b").textContent = server.model;
  part("limits").textContent = `Up to ${megabytes(limits.bytes)} in all, and ${limits.pixels / 1e6} megapixels each`;
}

part("story").addEventListener("submit", (event) => {
  event.preventDefault();
  // In one column, the captions are below the form and out of sight.
  if (part("results").offsetTop > part("story").offsetTop) part("results").scrollIntoView();
  writeCaptions();
});
part("story").addEventListener("reset", () => {
  startAfresh();
  part("cards").replaceChildren();
  part("article").focus();
});

takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
Promise.all([form.fillWithExample(), describeServer()]).then(([isFilled]) => isFilled && writeCaptions(), complain);
