// Which sentences a view shows, and in which order. A view has a value for each control.
const FILTERS = {
  all: () => true,
  wins: (gain) => gain > 0,
  losses: (gain) => gain < 0,
  ties: (gain) => gain === 0,
};

// The lowest key comes first.
const ORDERS = {
  line: () => 0,
  worst: (sentence, view) => merit(score(sentence, view.system)),
  best: (sentence, view) => -merit(score(sentence, view.system)),
  gain: (sentence, view) => -merit(difference(sentence, view)),
  loss: (sentence, view) => merit(difference(sentence, view)),
  helps: (sentence, view) => -pictureChange(sentence, view.system),
  harms: (sentence, view) => pictureChange(sentence, view.system),
};

function searchedText(sentence) {
  sentence.searched ??= fold([
    sentence.source,
    sentence.image,
    ...sentence.references,
    ...[...sentence.segmentations, ...sentence.outputs].map(({ text }) => text),
    ...sentence.probes.flatMap(({ right, wrong }) => [right, wrong]),
  ].join("\n"));
  return sentence.searched;
}

// First the line that the query names, and then those that hold each word or quoted phrase.
function search(sentences, text) {
  const query = fold(text).trim();
  const terms = Array.from(query.matchAll(/["“”]([^"“”]+)["“”]?|([^\s"“”]+)/g), ([, phrase, word]) => phrase ?? word);
  const named = sentences.filter(({ line, label }) => [`${line}`, `#${line}`, fold(label)].includes(query));
  if (named.length && !/^\d+$/.test(query)) return named; // a bare number may also be a word
  const holding = sentences.filter((sentence) => terms.every((term) => searchedText(sentence).includes(term)));
  return [...new Set([...named, ...holding])];
}

function select(view) {
  function key(sentence) {
    const found = ORDERS[view.sort](sentence, view);
    return Number.isNaN(found) ? Number.MAX_VALUE : found;
  }
  const kept = data.sentences.filter((sentence) => FILTERS[view.filter](merit(difference(sentence, view))));
  return search(kept.sort((a, b) => key(a) - key(b)), view.search);
}
