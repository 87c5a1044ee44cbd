// What the example browser's scripts share. Users' text enters the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);

const shortNames = new Map(data.shortNames);
const fold = (text) => text.normalize("NFKC").toLowerCase();
const ofSystem = (entries, system) => entries.find((entry) => entry.system === system);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Each of these is NaN where a system has no figure for the sentence.
const score = (sentence, system) => ofSystem(sentence.outputs, system)?.score ?? NaN;
const pictureChange = (sentence, system) => ofSystem(sentence.probes, system)?.change ?? NaN;
const difference = (sentence, view) => score(sentence, view.system) - score(sentence, view.against);

// A score or a difference, turned so that more is better.
const merit = (figure) => (data.higherIsBetter ? figure : -figure);
