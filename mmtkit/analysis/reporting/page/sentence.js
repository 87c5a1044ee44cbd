// One sentence, as an article of the list.
const colors = new Map(data.colors);
const segmenter = new Intl.Segmenter(/^[a-z]{2,3}$/.test(data.tgt) ? data.tgt : "en", { granularity: "word" });

function marked(text, references) {
  const known = new Set(Array.from(segmenter.segment(fold(references.join("\n"))), (part) => part.segment));
  return Array.from(segmenter.segment(text), ({ segment, isWordLike }) =>
    isWordLike && !known.has(fold(segment)) ? element("mark", {}, segment) : segment);
}

function signed(figure, decimals) {
  const rounded = Number(figure.toFixed(decimals));
  return (rounded > 0 ? "+" : "") + rounded.toFixed(decimals);
}

function line(label, kind, lang, content, figure = "") {
  return element("div", { className: "line" },
    element("span", { className: "label" }, label),
    element("span", { className: `text ${kind}`, lang, dir: "auto" }, ...content),
    element("span", { className: "number" }, figure));
}

function systemName(system) {
  const name = element("span", { className: "system", title: system }, shortNames.get(system));
  name.style.setProperty("--color", colors.get(system) ?? "grey");
  return name;
}

function differenceBadge(sentence, view) {
  const change = difference(sentence, view);
  if (view.system === view.against || Number.isNaN(change)) return "";
  const outcome = ["loss", "tie", "gain"][Math.sign(merit(change)) + 1];
  return element("span", { className: `difference ${outcome}`, title: `${view.system} less ${view.against}` },
    signed(change, data.decimals));
}

// A system's file may come from another search than its model's, so the two can differ.
function probeLines(sentence, probe, output) {
  const picture = data.pictures[probe.picture];
  const small = picture ? element("img", { src: picture.uri, alt: probe.image, title: probe.image }) : "";
  const change = element("span", { className: "change" }, signed(probe.change, 2));
  const lines = [line("wrong picture", "wrong", data.tgt, [small, ...marked(probe.wrong, sentence.references)], change)];
  if (probe.right !== output.text) {
    lines.unshift(line("right picture", "right", data.tgt, marked(probe.right, sentence.references)));
  }
  return lines;
}

// The map at the start is the chosen system's, if that has one.
function firstMap(sentence, view) {
  const attending = sentence.inspections.filter((inspection) => inspection.attention);
  return ofSystem(attending, view.system) ?? attending[0];
}

function article(sentence, view) {
  const picture = data.pictures[sentence.picture];
  const pictureView = picture && new PictureView(picture, sentence.image);
  const tokens = new TokenGroup(pictureView);
  const several = sentence.references.length > 1;
  const lines = [
    line(sentence.label, "source", data.src, [sentence.source], differenceBadge(sentence, view)),
    ...sentence.segmentations.map(({ name, text }) => line(name, "pieces", data.src, [text])),
    ...sentence.references.map((text, n) => line(several ? `reference ${n + 1}` : "reference", "reference", data.tgt, [text])),
  ];
  for (const output of sentence.outputs) {
    const figure = element("span", { className: "score" }, output.score.toFixed(data.decimals));
    lines.push(line(systemName(output.system), "output", data.tgt, marked(output.text, sentence.references), figure));

    const [probe, inspection] = [ofSystem(sentence.probes, output.system), ofSystem(sentence.inspections, output.system)];
    const details = probe ? probeLines(sentence, probe, output) : [];
    const shown = [inspection?.attention && picture && "attention", inspection?.gate && "gate"].filter(Boolean);
    if (shown.length) {
      const { chips, readout } = tokens.row(inspection, inspection === firstMap(sentence, view));
      details.push(line(shown.join(", "), "tokens", data.src, chips, readout));
    }
    for (const detail of details) detail.classList.add("detail");
    lines.push(...details);
  }
  return element("article", { tabIndex: -1, ariaLabel: sentence.label },
    pictureView?.figure ?? "", element("div", { className: "lines" }, ...lines));
}
