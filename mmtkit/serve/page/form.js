// The sentence, the two pictures, and the requests that they lead to.
const [form, textBox, statusLine] = ["form", "text", "status"].map((id) => document.getElementById(id));

class Slot {
  constructor(node) {
    [this.input, this.preview, this.remover] = ["input", "img", "button"].map((tag) => node.querySelector(tag));
    this.node = node;
    this.caption = this.input.ariaLabel;
    this.input.onchange = () => this.choose(this.input.files[0]);
    this.preview.onerror = () => (this.preview.hidden = true);
    this.remover.onclick = () => {
      this.choose(undefined);
      this.input.focus();
    };
  }

  set(file) {
    URL.revokeObjectURL(this.preview.src);
    this.file = file;
    this.input.value = ""; // so that the same file can be chosen again
    this.preview.hidden = this.remover.hidden = !file;
    if (file) this.preview.src = URL.createObjectURL(file);
  }

  choose(file) {
    this.set(file);
    translate();
  }
}

const slots = Array.from(document.querySelectorAll(".slot"), (node) => new Slot(node));

function say(message, isError = false) {
  statusLine.textContent = message;
  statusLine.classList.toggle("error", isError);
}

async function request(text, slot, signal) {
  const failure = (reason) => new Error(slot ? `${slot.caption}: ${reason}` : reason);
  const body = new FormData();
  body.set("text", text);
  body.set("details", "true");
  if (slot) body.set("image", slot.file, "picture");
  // A browser may not show the server's refusal while it is still sending.
  if (slot?.file.size > data.maxBytes) throw failure(`The file has more than ${data.maxBytes / 2 ** 20} MB.`);
  const response = await fetch("translate", { method: "POST", body, signal }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  const content = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw /picture/.test(content.detail) ? failure(content.detail) : new Error(content.detail);
  return { caption: slot?.caption, translations: content.translations };
}

let latest;

async function translate() {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const text = textBox.value.trim();
  const results = document.getElementById("results");
  if (!text) {
    results.replaceChildren();
    return say("");
  }
  const filled = slots.filter((slot) => slot.file);
  results.ariaBusy = "true";
  say("Translating…");
  try {
    showResults(await Promise.all((filled.length ? filled : [undefined]).map((slot) => request(text, slot, signal))));
    say("");
  } catch (error) {
    if (signal.aborted) return;
    results.replaceChildren(); // they would belong to another sentence or picture
    say(error.message, true);
  }
  results.ariaBusy = "false";
}

form.onsubmit = (event) => {
  event.preventDefault();
  translate();
};

// While Japanese or Chinese is typed, Enter chooses a word.
textBox.onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  form.requestSubmit();
};

// A picture goes where it was dropped, or else into the first free place.
function accept(event, files) {
  if (!files.length) return;
  event.preventDefault();
  const aimedAt = slots.find((slot) => slot.node.contains(event.target));
  if (files.length > 1) slots.forEach((slot, index) => slot.set(files[index]));
  else (aimedAt ?? slots.find((slot) => !slot.file) ?? slots.at(-1))?.set(files[0]);
  translate();
}
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => accept(event, event.dataTransfer.files);
document.onpaste = (event) => accept(event, event.clipboardData.files);

for (const offer of document.querySelectorAll(".offers button")) {
  offer.onclick = async () => {
    const picture = offer.querySelector("img");
    textBox.value = offer.textContent;
    if (picture) slots[0].set(await (await fetch(picture.src)).blob());
    translate();
  };
}
