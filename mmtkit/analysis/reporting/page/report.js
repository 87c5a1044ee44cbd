// The example browser. Users' text enters the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const [search, sort, system, count, list, more] = ["search", "sort", "system", "count", "list", "more"]
  .map((id) => document.getElementById(id));
const PAGE = 25;
const colors = new Map(data.colors);
const fold = (text) => text.normalize("NFKC").toLowerCase();
let matches = [];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function difference(sentence) {
  const chosen = sentence.outputs.find(([name]) => name === system.value) ?? sentence.outputs[0];
  return chosen[2] - sentence.outputs[0][2];
}

const gain = (sentence) => difference(sentence) * (data.higherIsBetter ? 1 : -1);

const segmenter = new Intl.Segmenter(/^[a-z]{2,3}$/.test(data.tgt) ? data.tgt : "en", { granularity: "word" });

function marked(text, reference) {
  const known = new Set(Array.from(segmenter.segment(fold(reference)), (part) => part.segment));
  return Array.from(segmenter.segment(text), ({ segment, isWordLike }) =>
    isWordLike && !known.has(fold(segment)) ? element("mark", {}, segment) : segment);
}

// Dims the picture, and lets each region shine through by its weight.
function drawAttention(canvas, window, boxes, weights) {
  const context = canvas.getContext("2d");
  const [left, top, right, bottom] = window;
  const x = (share) => Math.round((left + share * (right - left)) * canvas.width);
  const y = (share) => Math.round((top + share * (bottom - top)) * canvas.height);
  const peak = Math.max(...weights);
  context.globalCompositeOperation = "copy";
  context.fillStyle = "rgb(16 24 40 / 0.6)";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.globalCompositeOperation = "destination-out";
  boxes.forEach(([x1, y1, x2, y2], region) => {
    context.fillStyle = `rgb(0 0 0 / ${weights[region] / peak})`;
    context.fillRect(x(x1), y(y1), x(x2) - x(x1), y(y2) - y(y1));
  });
}

function tokens(inspection, canvas, picture) {
  const { attention, gate } = inspection;
  const draw = (weights) => drawAttention(canvas, picture.window, data.boxes[inspection.boxes], weights);
  const drawMean = () => draw(attention[0].map((_, region) => attention.reduce((sum, row) => sum + row[region], 0)));
  if (attention && picture) drawMean();
  return inspection.tokens.map((token, index) => {
    const chip = element("span", { className: "token", tabIndex: 0 }, token);
    if (gate) {
      chip.title = `gate ${gate[index]}`;
      chip.style.setProperty("--gate", gate[index]);
    }
    if (attention && picture) {
      chip.onmouseenter = chip.onfocus = () => draw(attention[index]);
      chip.onmouseleave = chip.onblur = drawMean;
    }
    return chip;
  });
}

function article(sentence) {
  const lines = element("div", { className: "lines" });
  function addLine(label, className, lang, content, figure = "") {
    const name = element("span", { className: "label" }, label);
    lines.append(name, element("span", { className, lang }, ...content), element("span", { className: "number" }, figure));
    return name;
  }
  const picture = data.pictures[sentence.picture];
  const canvas = element("canvas", { width: 380, height: 380 });
  const [change, sign] = [difference(sentence), Math.sign(gain(sentence))];
  const badge = element("span", { className: `difference ${["loss", "", "gain"][sign + 1]}` },
    (change > 0 ? "+" : "") + Number(change.toFixed(data.decimals)).toFixed(data.decimals));

  addLine(sentence.label, "source", data.src, [sentence.source ?? ""], sentence.outputs.length > 1 ? badge : "");
  for (const [name, pieces] of sentence.segmentations) addLine(name, "pieces", data.src, [pieces]);
  addLine("reference", "reference", data.tgt, [sentence.reference]);
  for (const [name, text, score] of sentence.outputs) {
    const label = addLine(name, "output", data.tgt, marked(text, sentence.reference), score.toFixed(data.decimals));
    label.classList.add("system");
    label.style.color = colors.get(name);
  }
  for (const inspection of sentence.inspections) {
    const label = `${inspection.attention ? "attention" : "gate"} (${inspection.system})`;
    addLine(label, "tokens", data.src, tokens(inspection, canvas, picture));
  }
  const frame = picture && element("div", { className: "picture" }, element("img", { src: picture.uri, alt: "" }), canvas);
  return element("article", {}, frame ?? "", lines);
}

function showMore() {
  list.append(...matches.slice(list.children.length, list.children.length + PAGE).map(article));
  more.hidden = list.children.length === matches.length;
}

function refresh() {
  const query = fold(search.value.trim());
  matches = data.sentences.filter((sentence) => sentence.text.includes(query));
  const direction = { line: 0, gain: -1, loss: 1 }[sort.value];
  matches.sort((a, b) => direction * (gain(a) - gain(b)));
  count.textContent = `${matches.length} of ${data.sentences.length}`;
  list.replaceChildren();
  showMore();
}

for (const sentence of data.sentences) {
  const texts = [...sentence.segmentations, ...sentence.outputs].map(([, text]) => text);
  sentence.text = fold([sentence.source ?? "", sentence.reference, ...texts].join("\n"));
}
const [baseline, ...others] = new Set(data.sentences.flatMap((sentence) => sentence.outputs.map(([name]) => name)));
system.append(...others.map((name) => element("option", { value: name }, `${name} against ${baseline}`)));
system.hidden = sort.hidden = others.length === 0;
search.oninput = sort.onchange = system.onchange = refresh;
more.onclick = showMore;
refresh();
