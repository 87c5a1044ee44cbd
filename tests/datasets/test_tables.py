import csv
import gzip
import io
import json
import sys

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, datasets
from mmtkit.core import InputError
from tests.support import ROOT, invoke, read, refusal, run, run_json, write

ROWS = [
    ["1.jpg", "A dog, a cat; a bird.", "Ein Hund, eine Katze; ein Vogel."],
    ["2.jpg", '"Sale" signs in a shop', "Schilder in einem Laden"],
    ["3.jpg", "NA", "null"],
    ["4.jpg", 'A man | a 12" ruler', "एक आदमी"],
]
RECORDS = [{"en": en, "de": de, "images": image} for image, en, de in ROWS]
TITLES = ["image", "en", "de"]
BOXES = "image,x,y,width,height,en"


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def records(tmp_path, text, columns="image,en,de", name="table.txt", **options):
    (tmp_path / name).write_bytes(text.encode())
    return datasets.read_table(tmp_path / name, columns, **options).records()


@pytest.mark.parametrize(
    "header",
    [
        [],
        [TITLES],
        [["image_id", "English Text", "German Text"]],
        [["fileName", "source", "target"]],
        [["Photo", "Englisch", "Deutsch"]],
        [["0", "1", "2"]],
        [["Our captions"], [], TITLES],
    ],
)
@pytest.mark.parametrize(
    "saved",
    [
        as_tsv,
        as_csv,
        lambda rows: as_csv(rows, delimiter="\t"),
        lambda rows: as_csv(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
        lambda rows: as_csv(rows, delimiter="|"),
        lambda rows: "\ufeffsep=;\r\n" + as_csv(rows, delimiter=";"),
        lambda rows: "\ufeff" + as_tsv(rows).replace("\n", "\r\n\r\n\t\t\n").rstrip(),
        lambda rows: as_csv([*row, "", ""] for row in rows),
    ],
)
def test_however_a_table_is_saved_it_is_one_corpus(tmp_path, saved, header):
    assert records(tmp_path, saved(header + ROWS)) == RECORDS


@given(
    st.lists(st.lists(st.text('ab ,;|"\t\n', max_size=6), min_size=2, max_size=2), min_size=3),
    st.sampled_from("\t,;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_csv_writes_is_read_back(tmp_path_factory, cells, separator, quoting):
    rows = [[f"{n}.jpg", *row] for n, row in enumerate(cells)]
    text = as_csv([TITLES, *rows], delimiter=separator, quoting=quoting)
    found = records(tmp_path_factory.getbasetemp(), text, separator=separator)
    assert [[r["images"], r["en"].split(), r["de"].split()] for r in found] == [
        [image, en.split(), de.split()] for image, en, de in rows
    ]


@pytest.mark.parametrize(
    "sentences",
    [
        ['"Come here', "he said, and", 'then go."'],
        ['"Stop!"', "He said it.", "She left."],
        ['"No end to it', "The second.", "The third."],
    ],
)
def test_quotes_between_tabs_are_text(tmp_path, sentences):
    found = records(tmp_path, as_tsv([text, "Ein Satz."] for text in sentences), "en,de")
    assert [record["en"] for record in found] == sentences


@pytest.mark.parametrize(
    ("titles", "columns"),
    [
        (["de", "note", "image", "en"], "image,en,de"),
        (["German", "note", "Image", "eng"], ["image", "en", "de"]),
        (["b", "note", "file", "a"], "en=a, de=B, image=file"),
        (["de", "note", "file", "en"], "en,de,image=file"),
        (["b", "note", "file", "a"], {"en": "a", "de": 1, "image": "file"}),
        ([], "en=4,de=1,image=3"),
        ([], "de,-,image,en"),
    ],
)
def test_columns_by_title_number_or_order(tmp_path, titles, columns):
    rows = [titles, *([de, "x", image, en] for image, en, de in ROWS)]
    assert records(tmp_path, as_csv(rows), columns) == RECORDS


def test_joined_files_may_repeat_their_header(tmp_path):
    assert records(tmp_path, as_tsv([TITLES, *ROWS[:2], TITLES, *ROWS[2:]])) == RECORDS


def test_columns_of_language_codes_are_no_header(tmp_path):
    text = as_tsv(["en", "de", *row] for row in ROWS)
    assert [r["de"] for r in records(tmp_path, text, "-,-,-,en,de")] == [de for *_, de in ROWS]


def test_a_heading_does_not_change_what_quotes_mean(tmp_path):
    text = "Made in March\n" + as_csv([TITLES, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL)
    assert records(tmp_path, text.replace("A dog", "A\xa0dog")) == RECORDS


def test_an_unclear_first_row_is_the_users_to_settle(tmp_path):
    text = as_tsv([["Englisch", "Deutsch"], ["A dog runs.", "Ein Hund rennt."]])
    with pytest.raises(InputError, match=r"table.txt:1: .* --header or --no-header"):
        records(tmp_path, text, "en,de")
    assert len(records(tmp_path, text, "en,de", header=True)) == 1
    assert len(records(tmp_path, text, "en,de", header=False)) == 2


def test_a_single_column_keeps_its_commas(tmp_path):
    lines = ["One, two.", "No comma here.", "Nor here."]
    assert records(tmp_path, "\n".join(lines), "en") == [{"en": line} for line in lines]


def test_json_lines(tmp_path):
    objects = [{"de": de, "n": 1, "image": image, "en": en} for image, en, de in ROWS]
    objects[1] = dict(reversed(objects[1].items()))
    assert records(tmp_path, "\ufeff" + "\r\n\n".join(map(json.dumps, objects))) == RECORDS
    lists = tmp_path / "lists.jsonl.gz"
    lists.write_bytes(gzip.compress("\n".join(map(json.dumps, ROWS)).encode()))
    assert datasets.read_table(lists, TITLES).records() == RECORDS


@pytest.mark.parametrize("name", ["table.jsonl", "table.parquet"])
def test_nested_cells_and_gaps(tmp_path, name, caplog):
    frame = pandas.DataFrame(
        {
            "id": [7, None, 9],
            "bbox": [[1.4, 2.0, 30.2, 40.0], None, [0.0, 0.0, 5.0, 6.0]],
            "translation": [{"en": "a\ndog", "de": "Hund"}, {"en": "cat", "de": None}, None],
        },
        index=[5, 3, 4],
    )
    if name.endswith("jsonl"):
        frame.to_json(tmp_path / name, orient="records", lines=True)
    else:
        frame.assign(picture=b"\xff\xd8").to_parquet(tmp_path / name)
    by_title = "image=id,x=bbox.1,y=bbox.2,width=bbox.3,height=bbox.4,en,de"
    assert datasets.read_table(tmp_path / name, by_title).records() == [
        {"en": "a dog", "de": "Hund", "images": "7#xywh=1,2,31,40"},
        {"en": "cat", "de": "", "images": ""},
        {"en": "", "de": "", "images": "9#xywh=0,0,5,6"},
    ]
    assert "2 with no de, first line 2" in caplog.text
    assert datasets.read_table(tmp_path / name, "image,-,-,-,-,-,-").images == ["7", "", "9"]


def test_parquet_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    command = ["datasets", "table", tmp_path / "a.parquet", "--columns", "en", "-o", tmp_path / "o"]
    assert "mmtkit[parquet]" in refusal(*command)


@pytest.mark.parametrize(
    ("name", "text", "columns", "message"),
    [
        ("t.tsv", as_tsv(ROWS), "en,de", "It has 3 columns"),
        ("t.tsv", as_tsv([*ROWS, ["5.jpg", "a", "b", "c"]]), TITLES, "t.tsv:5: the table has 3"),
        ("t.tsv", as_tsv([["5.jpg", "a"], *ROWS]), TITLES, "t.tsv:1: the table has 3"),
        ("t.tsv", as_tsv([["id", "de", "text"], *ROWS]), TITLES, "de in another place"),
        ("t.tsv", as_tsv([TITLES, *ROWS]), "en=englsh", "no column 'englsh'"),
        ("t.tsv", as_tsv([["en", "en", "de"], *ROWS]), "en,de", "several columns could be en"),
        ("t.tsv", as_tsv([["Bild", "Satz A", "Satz B"], *ROWS]), TITLES, "could be a header"),
        ("t.tsv", as_tsv(ROWS), "en=4", "no column '4'"),
        ("t.tsv", as_tsv([TITLES]), TITLES, "no row of data"),
        ("t.tsv", "", TITLES, "no row of data"),
        ("t.tsv", "a b: c d\ne f: g h\n", "en,de", "give --separator"),
        ("t.csv", "a b,c d;e f\ng h,i j;k l\n", "en,de", "either ',' or ';'"),
        ("t.csv", 'a b,c d\ng h,i j\n"k l,m n\n', "en,de", "t.csv:3: a cell starts with a quote"),
        ("t.tsv", as_tsv(ROWS), "images,en,de", "Did you mean 'image'?"),
        ("t.tsv", as_tsv(ROWS), "image,../en,de", "Unknown column"),
        ("t.tsv", as_tsv(ROWS), "image,en,en", "Two columns are named en"),
        ("t.tsv", as_tsv(ROWS), "image,x,en", "A box needs"),
        ("t.tsv", "1\t0.1\t0.2\t0.5\t0.5\ta dog\n", BOXES, "t.tsv:1: .* in pixels"),
        ("t.tsv", "1\t1\t1\t5\t5\ta\n1\tnan\t2\t3\t4\tb\n", BOXES, "t.tsv:2: .* in pixels"),
        ("t.csv", "id,x1,y1,x2,y2,en\n1,3,1,5,4,a dog\n", BOXES, "write x2 and y2"),
        ("t.tsv", as_tsv(ROWS), "image,x,y,x2,height,en", "A box needs"),
        ("t.tsv", as_tsv(ROWS), "en=2,de=2", "en and de are both column 2"),
        ("t.csv", ",file,en,de\n0,1.jpg,a dog,ein Hund\n", TITLES, "4 columns.* file, en, de"),
        ("t.jsonl", '{"en": "a"}\n{"en": "b",}\n', "en", "t.jsonl:2: not valid JSON"),
        ("t.jsonl", '{"en": "\\ud83d"}\n', "en", "t.jsonl:1: not valid JSON"),
        ("t.json", '[{"en": "a"}, {"en": "b"}]', "en", "jq -c"),
        ("t.parquet", "PAR1 and no more", "en", "as a Parquet file"),
        ("t.xlsx", "", "en", "Save it as CSV"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(tmp_path, name, text, columns, message):
    with pytest.raises(InputError, match=message):
        records(tmp_path, text, columns, name)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id,xmin,ymin,xmax,ymax,en\n7,30,0,50,40,a dog\n", "image,x,y,x2,y2,en"),
        ("y2,x2,en,y,x,image\n40,50,a dog,0,30,7\n", "image,x,y,x2,y2,en"),
        ("7,3e1,1.5e-05,20.2,40,a dog\n", BOXES),
    ],
)
def test_a_box_by_its_corners_or_in_any_notation(tmp_path, text, columns):
    assert records(tmp_path, text, columns) == [{"en": "a dog", "images": "7#xywh=30,0,20,40"}]


def test_few_damaged_boxes_are_dropped_and_many_refused(tmp_path):
    rows = [[str(n), "-1", "2", "3", "4", f"row {n}"] for n in range(100)]
    rows[7][3] = ""
    table = write(tmp_path / "table", map("\t".join, rows))
    command = ["datasets", "table", table, "--columns", BOXES, "-o", tmp_path / "out", "--force"]
    assert "dropped 1 whose box is damaged; the first is line 8" in invoke(*command).stderr
    assert read(tmp_path / "out.images")[7] == "8#xywh=-1,2,3,4"
    assert read(tmp_path / "out.en")[7] == "row 8"
    rows[9][4] = "0"
    write(table, map("\t".join, rows))
    assert "table:8: " in refusal(*command)
    write(table, map("\t".join, [*rows, ["short"]]))
    assert run_json(*command, "--skip-damaged")[str(tmp_path / "out")]["rows"] == 98


def test_the_command_reads_a_pipe_and_spares_its_input(tmp_path):
    command = ["datasets", "table", "--columns", "-,en,de", "-o", tmp_path / "out"]
    run(*command, "-", stdin=as_tsv(ROWS))
    assert read(tmp_path / "out.de") == [de for *_, de in ROWS]
    assert "already exists" in refusal(*command, "-", stdin=as_tsv(ROWS))
    table = write(tmp_path / "out.en", map("\t".join, ROWS))
    assert "both an input and the output" in refusal(*command, table, "--force")


@pytest.mark.parametrize(("part", "rows"), [("train", 28_926), ("dev", 998), ("test", 1595)])
def test_hindi_visual_genome_as_published(data, tmp_path, part, rows):
    table = data / "hindi-visual-genome" / f"hindi-visual-genome-{part}.txt"
    run("datasets", "table", table, "--columns", f"{BOXES},hi", "-o", tmp_path / part)
    corpus = Corpus.read(tmp_path / part, ["en", "hi"])
    image, *box, en, hi = read(table)[-1].split("\t")
    assert len(corpus) == rows
    assert list(corpus.rows())[-1] == (en, hi, f"{image}#xywh={','.join(box)}")


def test_names_of_pictures_are_not_taken_for_a_language(tmp_path):
    table = write(tmp_path / "pairs.tsv", [f"{n}.JPG\tA dog.\tEin Hund." for n in range(3)])
    arguments = "datasets", "table", table, "--columns", "en,de,image", "-o", tmp_path / "all"
    assert "for en holds names of pictures" in refusal(*arguments)


def test_the_python_of_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pairs.csv", ["target,source,file", *(f"b{n},a{n},{n}" for n in range(10))])
    code = (ROOT / "docs/datasets.md").read_text("utf-8").split("```python")[1].split("```")[0]
    exec(code, names := {})
    assert list(names["frame"]["en"]) == read(tmp_path / "small/train.en")
    assert list(names["frame"]["de"]) == [f"b{n}" for n in names["frame"]["images"]]
