// Each model's card: its translation for each picture, and how it came about.

function wordsOf(text, lang) {
  const segmenter = new Intl.Segmenter(/^[a-z]{2,3}$/.test(lang) ? lang : "en", { granularity: "word" });
  return Array.from(segmenter.segment(text));
}

// Marks the words of `text` that lie outside the longest subsequence that it shares with `other`.
function withChanges(text, other, lang) {
  const parts = wordsOf(text, lang);
  const [ours, theirs] = [parts, wordsOf(other, lang)].map((all) => all.filter((part) => part.isWordLike));
  const same = (i, j) => ours[i].segment === theirs[j].segment;
  const shared = Array.from({ length: ours.length + 1 }, () => new Array(theirs.length + 1).fill(0));
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      shared[i][j] = same(i, j) ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  const changed = new Set(ours);
  for (let i = 0, j = 0; i < ours.length && j < theirs.length;) {
    if (same(i, j)) {
      changed.delete(ours[i++]);
      j++;
    } else if (shared[i + 1][j] >= shared[i][j + 1]) i++;
    else j++;
  }
  return parts.map((part) => (changed.has(part) ? element("mark", {}, part.segment) : part.segment));
}

// The report's own view of a picture, with the tokens that choose what is drawn over it.
function attentionView({ attention }) {
  const inspection = attention?.inspection;
  if (!inspection) return [];
  if (inspection.attention) inspection.boxes = data.boxes.push(attention.boxes) - 1;
  if (inspection.gate) gateScales.set(inspection.system, { low: attention.gateScale[0], high: attention.gateScale[1] });
  const view = new PictureView(attention.picture, "");
  const { chips, readout } = new TokenGroup(view).row(inspection, true);
  const explanation = [
    inspection.attention && "Choose a token to see where the model looked for it.",
    inspection.gate && "A bluer token let in more of the picture.",
  ].filter(Boolean).join(" ");
  return [view.figure, element("div", { className: "lines" },
    element("p", { className: "note" }, explanation), element("div", { className: "tokens" }, ...chips), readout)];
}

function moreAbout({ subwords, alternatives = [] }, lang) {
  if (!subwords && !alternatives.length) return "";
  const details = element("details", {}, element("summary", {}, "Subwords and alternatives"));
  if (subwords) {
    details.append(element("p", { className: "tokens subwords" },
      ...subwords.map((token) => element("span", { className: "chip token" }, token))));
  }
  const rows = alternatives.map(({ text, score }) =>
    element("li", {}, element("span", { lang, dir: "auto" }, text), element("span", { className: "number" }, score.toFixed(2))));
  details.append(element("ol", { className: "alternatives" }, ...rows),
    element("p", { className: "note" }, "A score is a log-probability for each token. Nearer to 0 is likelier."));
  return details;
}

// `answers` has this model's entry for each picture.
function card(model, answers) {
  const shown = model.usesImages ? answers : answers.slice(0, 1);
  const section = element("section", {}, element("h2", { title: model.name }, shortNames.get(model.name)));
  if (!model.usesImages && data.models.some((other) => other.usesImages)) {
    section.append(element("p", { className: "note" }, "It reads no picture."));
  }
  shown.forEach(({ caption, answer }, index) => {
    if (answer.text === null) return section.append(element("p", { className: "note" }, answer.error));
    const other = shown[1 - index]?.answer.text ?? answer.text;
    section.append(
      shown.length > 1 ? element("h3", {}, caption) : "",
      element("p", { className: "translation", lang: model.tgt, dir: "auto" }, ...withChanges(answer.text, other, model.tgt)),
      element("article", {}, ...attentionView(answer)),
      moreAbout(answer, model.tgt));
  });
  return section;
}

function showResults(responses) {
  data.boxes.length = 0;
  document.getElementById("results").replaceChildren(...data.models.map((model, index) =>
    card(model, responses.map(({ caption, translations }) => ({ caption, answer: translations[index] })))));
}
