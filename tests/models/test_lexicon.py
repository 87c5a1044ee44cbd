"""Reading dictionaries, and the little grammar that goes with them."""

import base64
import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import InputError
from mmtkit.models.inference.reranking.comparing import Change, differences, find_form, is_copy
from mmtkit.models.inference.reranking.grammar import Noun, base_forms, inflections, phrase_of
from mmtkit.models.inference.reranking.lexicon import Lexicon
from tests.support import SCRIPTS, write


def texts(lexicon, word):
    return [[noun.text for noun in sense] for sense in lexicon.senses(word, "en")]


def write_dictd(folder, entries, ending=".dict.dz"):
    """`entries` are pairs of an index word and its text."""

    def digits(number):
        return base64.b64encode(number.to_bytes(3)).decode().lstrip("A") or "A"

    content, index = b"-" * 5000, []
    for word, text in entries:
        index.append(f"{word}\t{digits(len(content))}\t{digits(len(text.encode()))}")
        content += text.encode()
    packed = gzip.compress(content) if ending.endswith("dz") else content
    (folder / f"words{ending}").write_bytes(packed)
    return write(folder / "words.index", index)


@pytest.mark.parametrize(
    "content",
    [
        "seal\tRobbe\nseal\tSiegel\n",
        "\ufeffSeal,Robbe\r\n\r\nseal, Siegel,,\r\n",
        '# English, German\n"seal","Robbe","Siegel"',
        "seal;Robbe\nseal;Siegel\n",
        "seal Robbe\nseal Siegel\n",
    ],
)
def test_a_table_as_users_save_it(tmp_path, content):
    (tmp_path / "words.csv").write_bytes(content.encode())
    lexicon = Lexicon(tmp_path / "words.csv")
    assert texts(lexicon, "SEAL") == texts(lexicon, "seals") == [["Robbe"], ["Siegel"]]
    assert texts(lexicon, "sea") == []


def test_a_phrase_does_not_hide_its_words(tmp_path):
    lexicon = Lexicon(write(tmp_path / "words", ["the boot,Rausschmiss", "boot,Stiefel", "up,auf"]))
    up, phrase, word = lexicon.sites("Fill up the boots.", "en")
    assert (phrase.word, word.word, word.nouns) == ("the boots", "boots", (Noun("Stiefel"),))
    assert phrase.overlaps(word) and not up.overlaps(phrase)
    assert word.replaced("Fill up the boots.", "X") == "Fill up the X."


def test_a_table_may_hold_phrases(tmp_path):
    lexicon = Lexicon(write(tmp_path / "words", ["red light\tfeu rouge", 'comma,"a, b"']))
    assert texts(lexicon, "red  lights") == [["feu rouge"]]
    assert texts(lexicon, "comma") == [["a, b"]]


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("words", ["seal\tRobbe", "seal"], "words:2: 'seal' is no pair"),
        ("words", ["seal,"], "words:1"),
        ("words", ["\tRobbe"], "words:1"),
        ("words", ["", "# nothing"], "has no words"),
        ("words.index", ["seal\tRobbe"], "words.index:1: this is not a line of a dictd index"),
        ("words.index", ["seal\tA\tB"], "Put its words.dict.dz beside it"),
    ],
)
def test_a_bad_lexicon_is_refused(tmp_path, name, lines, message):
    with pytest.raises(InputError, match=message):
        Lexicon(write(tmp_path / name, lines))


def test_a_missing_or_cut_dictionary_is_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        Lexicon(tmp_path / "absent.index")
    index, entries = write_dictd(tmp_path, [("a", "a\nb\n")]), tmp_path / "words.dict.dz"
    entries.write_bytes(entries.read_bytes()[:-9])
    with pytest.raises(InputError, match="Get the dictionary again"):
        Lexicon(index)


@pytest.mark.parametrize("ending", [".dict.dz", ".dict"])
def test_a_dictionary_that_marks_its_nouns_gives_only_those(tmp_path, ending):
    entries = [
        ("key", 'key /kˈiː/\nSchlüssel <masc>\n      "a key"  - ein Ding\n see: {keys}\n\n'),
        ("key", "key /kˈiː/\n [comp.] Taste <fem> [techn.] , Knopf <masc>K,  /kˈeɪ/\n"),
        ("key", "key /kˈiː/ <v>\ntippen, eingeben <v, trans>\n"),
        ("key", "keep every yard /kˈiːp/ (KEY)\nMerksatz <masc>\n"),
        ("keys", "keys /kˈiːz/\nTasten <pl>\n"),
        ("crane", "crane //kɹeɪn// <n, fem>\n1. 鶴, ツル\na tall bird\n2. クレーン\na machine\n"),
    ]
    lexicon = Lexicon(write_dictd(tmp_path, entries, ending))
    key = [[Noun("Schlüssel", "masc")], [Noun("Taste", "fem"), Noun("Knopf", "masc")]]
    assert lexicon.senses("Key", "en") == key
    assert lexicon.senses("keys", "en") == [[Noun("Tasten", "pl")]]
    assert lexicon.senses("crane", "en") == [[Noun("鶴"), Noun("ツル")], [Noun("クレーン")]]
    assert Lexicon(tmp_path / f"words{ending}").digest() == lexicon.digest()


def test_a_dictionary_without_marks_gives_every_sense(tmp_path):
    entries = [("kite", "kite /kait/\n1. cerf‐volant\n2. milan (oiseau), planer\n")]
    lexicon = Lexicon(write_dictd(tmp_path, entries))
    assert texts(lexicon, "kites") == [["cerf-volant"], ["milan", "planer"]]


@pytest.mark.parametrize(
    ("name", "word", "some", "never"),
    [
        ("eng-deu", "seal", {Noun("Robbe", "fem"), Noun("Siegel", "neut")}, "versiegeln"),
        ("eng-fra", "seals", {Noun("phoque"), Noun("sceau")}, "1. phoque"),
    ],
)
def test_debians_dictionaries(name, word, some, never):
    index = Path(f"/usr/share/dictd/freedict-{name}.index")
    if not index.exists():
        pytest.skip(f"needs Debian's dict-freedict-{name}")
    nouns = {noun for sense in Lexicon(index).senses(word, "en") for noun in sense}
    assert some <= nouns
    assert never not in {noun.text for noun in nouns}


@given(st.text("abefilmoyzã", min_size=3), st.sampled_from(["de", "en", "fra_Latn", "it", "ja"]))
def test_every_inflection_leads_back_to_its_word(word, lang):
    same, *forms = inflections(word, lang)
    assert same == word
    assert all(word in base_forms(form, lang) for form in forms)


@pytest.mark.parametrize(
    ("noun", "lang", "right", "wrong"),
    [
        (Noun("Robbe", "fem"), "de", ["die Robbe", "einer Robbe"], ["das Robbe", "Der Robbe"]),
        (Noun("Gehege", "neut"), "de", ["beim Gehege", "des Geheges"], ["der Gehege"]),
        (Noun("Bär", "masc"), "de", ["diesen Bären", "kein Bär"], ["meine Bär"]),
        (Noun("Gläser", "pl"), "de", ["den Gläsern"], ["ein Gläser"]),
        (Noun("Robbe"), "de", ["das Robbe", "die Robben"], []),
        (Noun("arc"), "fr", ["cet arc", "de l'arc", "des arcs"], ["ce arc", "Le arc"]),
        (Noun("cheval"), "fr", ["les chevaux", "le cheval"], ["cet cheval"]),
    ],
)
def test_a_noun_agrees_with_the_word_before_it(noun, lang, right, wrong):
    phrase = phrase_of(noun, lang)
    for text in [*right, *wrong]:
        before, form = text.split()
        assert (form in phrase.forms and before not in phrase.not_after) == (text in right)


@pytest.mark.parametrize(
    ("source", "translation", "copied"),
    [
        ("Hand me that bow.", "Hand me that bow!", True),
        ("He seems to enjoy the date.", "He seems to enjoy the Datum.", True),
        ("A DOG RUNS", "A DOG RUNS", True),
        ("犬が走る。", "犬が走る", True),
        ("Hand me that bow.", "Gib mir den Bogen.", False),
        ("A taxi", "Un taxi", False),
        ("Ann Lee visits New York.", "Ann Lee besucht New York.", False),
        ("Paris 2024", "Paris 2024", False),
        ("...", "...", False),
    ],
)
def test_what_a_copy_is(source, translation, copied):
    assert is_copy(source, translation) == copied


def test_a_form_is_found_only_as_whole_words():
    assert find_form(["ressort", "ARC"], "C'est l'arc du ressortissant.") == "arc"
    assert find_form(["feu rouge"], "Au Feu rouge.") == "Feu rouge"
    assert find_form(["銀行"], "川の銀行です") == "銀行"
    assert find_form(["Bahn", "?"], "Die U-Bahn?") is None


@given(st.sampled_from(SCRIPTS), st.sampled_from(SCRIPTS))
def test_differences_are_parts_of_their_sentences(old, new):
    changes = differences(old, new)
    assert bool(changes) == (old != new)
    assert all(change.old in old and change.new in new for change in changes)


def test_a_change_is_printed_plainly():
    found = differences("Zur Bank.", "Zum Ufer hin.") + differences("a b", "a")
    assert list(map(str, found)) == ["Zur Bank -> Zum Ufer hin", "b -> (nothing)"]
    assert str(Change("bank", "Bank", "Ufer")) == "bank: Bank -> Ufer"
