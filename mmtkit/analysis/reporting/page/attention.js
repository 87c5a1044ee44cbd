// A sentence's picture, and the tokens that choose which attention is drawn over it.
const CANVAS_SIDE = 256;
const DIMMING = 0.65;
const gateScales = new Map(data.gateScales.map(([system, low, high]) => [system, { low, high }]));

// A box of the extractor's frame, as shares of the whole picture.
function placed([x1, y1, x2, y2], [left, top, right, bottom]) {
  const x = (share) => Math.min(1, Math.max(0, left + share * (right - left)));
  const y = (share) => Math.min(1, Math.max(0, top + share * (bottom - top)));
  return [x(x1), y(y1), x(x2), y(y2)];
}

// Each token's row is scaled to its own peak, so it is made to sum to 1 first.
function meanAttention(rows) {
  const totals = rows.map((row) => row.reduce((sum, weight) => sum + weight));
  return rows[0].map((_, region) => rows.reduce((sum, row, token) => sum + row[region] / totals[token], 0));
}

// Dims the picture, and clears each region by its weight. Where a detector's boxes overlap, the
// heaviest counts: if they added up, a crowd of ignored boxes would look attended to.
function drawRegions(canvas, regions) {
  const context = canvas.getContext("2d");
  function dim(box, share) {
    const [left, top, right, bottom] = box.map((corner) => Math.round(corner * CANVAS_SIDE));
    context.clearRect(left, top, right - left, bottom - top);
    context.fillStyle = `rgb(16 24 40 / ${DIMMING * share})`;
    context.fillRect(left, top, right - left, bottom - top);
  }
  dim([0, 0, 1, 1], 1);
  for (const { box, weight } of regions) dim(box, 1 - weight / regions.at(-1).weight);
}

// A choice is a token, or all of a system's: its `caption`, and perhaps `weights` over the `boxes`
// in its extractor's `frame`.
class PictureView {
  constructor(picture, name) {
    const { uri, width, height } = picture;
    this.canvas = element("canvas", { width: CANVAS_SIDE, height: CANVAS_SIDE, hidden: true });
    this.peak = element("span", { className: "peak", hidden: true });
    this.caption = element("span", { className: "map" });
    const button = element("button", { className: "picture", title: "Enlarge", ariaPressed: "false" },
      element("img", { src: uri, width, height, alt: `The picture ${name}` }), this.canvas, this.peak);
    button.style.setProperty("--aspect", width / height);
    button.onclick = () => {
      button.ariaPressed = button.closest("article").classList.toggle("enlarged");
      button.scrollIntoView({ block: "nearest" });
    };
    this.figure = element("figure", {}, button,
      element("figcaption", {}, element("span", { className: "name" }, name), this.caption));
  }

  show({ caption, weights, boxes, frame }) {
    this.caption.textContent = caption;
    this.canvas.hidden = this.peak.hidden = !weights;
    if (!weights) return;
    const regions = boxes
      .map((box, region) => ({ box: placed(box, frame), weight: weights[region] }))
      .sort((a, b) => a.weight - b.weight);
    drawRegions(this.canvas, regions);
    const [left, top, right, bottom] = regions.at(-1).box;
    this.peak.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  }
}

// A sentence's tokens are one group of radio buttons: one tab stop, with the arrow keys inside it.
class TokenGroup {
  static made = 0;

  constructor(pictureView) {
    this.name = `tokens-${TokenGroup.made++}`;
    this.pictureView = pictureView;
    this.chosen = { caption: "" };
  }

  // One system's chips, and the cell that reads out a token's gate.
  row({ system, tokens, gate, attention, boxes, frame }, startsChosen) {
    const readout = element("span", { className: "gate" });
    const drawn = Boolean(attention && frame && this.pictureView);
    const map = (what, weights) =>
      ({ caption: `${shortNames.get(system)}: ${what}`, weights, boxes: data.boxes[boxes], frame });
    const chips = tokens.map((token, index) => {
      const choice = drawn ? map(`“${token}”`, attention[index]) : { caption: "" };
      const chip = this.#chip(token, "token", { ...choice, readout, gate: gate?.[index] });
      if (gate) {
        const { low, high } = gateScales.get(system);
        chip.style.setProperty("--shade", high > low ? (gate[index] - low) / (high - low) : 0);
      }
      return chip;
    });
    if (drawn) {
      const all = this.#chip("all", "summary", map("all tokens", meanAttention(attention)), startsChosen);
      chips.push(all, this.#chip("none", "summary", map("attention hidden")));
    }
    return { chips, readout };
  }

  #chip(text, kind, choice, checked = false) {
    const radio = element("input", { type: "radio", name: this.name, checked });
    const chip = element("label", { className: `chip ${kind}` }, radio, text);
    radio.onchange = () => this.#show((this.chosen = choice));
    chip.onpointerenter = () => this.#show(choice);
    chip.onpointerleave = () => this.#show(this.chosen);
    if (checked) radio.onchange();
    return chip;
  }

  #show(choice) {
    this.shown?.readout?.replaceChildren();
    this.shown = choice;
    if (choice.gate !== undefined) choice.readout.textContent = `gate ${choice.gate}`;
    this.pictureView?.show(choice);
  }
}
