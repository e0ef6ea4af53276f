"""Tables of confidences and of questions, as people save them."""

import gzip
import json

import huggingface_hub
import numpy as np
import pandas as pd
import pytest

from slic_jax.cli.main import main
from slic_jax.confidence import load_questions
from slic_jax.confidence.predictions import read_predictions
from slic_jax.confidence.questions import HUB_SETS, Question
from slic_jax.data import sheets
from slic_jax.errors import InputError
from tests.browser import FORMULA, SCRIPT, opened

CLEAN = "confidence,correct,model\n0.333,1,NA\n0.85,0,None\n1,1,NA\n"
ROWS = [
    {"Confidence": 0.333, "correct": True, "model": "NA"},
    {"Confidence": "85%", "correct": "no", "model": "None"},
    {"Confidence": 1, "correct": 1, "model": "NA"},
]
VARIANTS = {
    "clean.csv": CLEAN,
    "excel.CSV": "\ufeffsep=;\r\nConfidence;CORRECT;Model;;\r\n"
    "0,333;TRUE;NA;;\r\n;;;;\r\n0,85;FALSE;None;;\r\n1;TRUE;NA;;",
    "titled.csv": '"Results, of\nMay",,\n\n' + CLEAN + "\n\n",
    "spaced.txt": " confidence , correct , model\n33.3 %, Yes, NA\n  \n"
    '"85%", no , None\n100%, y, NA',
    "tabs.csv": CLEAN.replace(",", "\t"),
    "mac.tsv": CLEAN.replace(",", "\t").replace("\n", "\r"),
    "index.csv": ',confidence,correct,model,text\n0,3.33e-1,1.0,NA,"a\nb"\n'
    "1,.85,0.0,None\n2,1.,1.0,NA,",
    "packed.csv.gz": CLEAN,
    "array.json": "\ufeff" + json.dumps(ROWS, indent=1),
    "lines.json": "\n\n".join(map(json.dumps, ROWS)),
    "lines.jsonl.gz": "\n".join(map(json.dumps, ROWS)),
}


def saved(folder, name, text):
    content = text.encode() if isinstance(text, str) else text
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


@pytest.mark.parametrize("name", [*VARIANTS, "frame.parquet"])
def test_each_way_of_saving_gives_the_clean_table(name, tmp_path):
    if name in VARIANTS:
        saved(tmp_path, name, VARIANTS[name])
    else:
        frame = {
            "confidence": [0.333, 0.85, 1],
            "correct": [True, False, True],
            "model": ["NA", "None", "NA"],
        }
        pd.DataFrame(frame).set_index("model").to_parquet(tmp_path / name)
    found = read_predictions(tmp_path / name, by=["Model"])
    assert [list(column) for column in found] == [[0.333, 0.85, 1], [1, 0, 1], ["NA", "None", "NA"]]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (
            "a.csv",
            "Title\n\nconfidence,correct\n0.5,1\n\n85,0\n90,1",
            "row 6: confidence is '85'.*85%.*2 rows",
        ),
        ("a.csv", "confidence,correct\n,1", "row 2: confidence is missing"),
        ("a.csv", "confidence,correct\nNaN,1", "row 2: confidence is 'NaN'"),
        ("a.csv", "confidence,correct\n-0.1,1", "row 2: confidence is '-0.1'"),
        ("a.csv", "confidence,correct\n0.5,maybe", "row 2: correct is 'maybe'"),
        ("a.csv", "confidence,correct\n0.5,1\n0.5", "row 3: correct is missing"),
        ("a.csv", "Title\nconfidence,correct\n0,5,1", "row 3: it has 3 cells.*needs quotes"),
        ("a.csv", 'confidence,correct\n"0.5,1', "EOF inside string"),
        ("a.csv", "confidnce,correct\n0.5,1", "no column 'confidence'.*Did you mean confidnce"),
        ("a.csv", "confidence,Confidence,correct\n0.5,0.6,1", "2 columns are named 'confidence'"),
        ("a.csv", "confidence,correct\n", "there are no rows"),
        ("a.csv", "", "there are no rows"),
        ("a.csv", CLEAN.encode("utf-16"), "row 1: not UTF-8"),
        ("a.csv", (CLEAN + "1,1,é").encode("cp1252"), "row 5: not UTF-8"),
        ("a.tsv", 'confidence\tcorrect\tx\n1\t1\t"a\n0\t0\tb"\n', "row 2: a cell opens a quote"),
        (
            "a.jsonl",
            '{"confidence": 0.5, "correct": 1}\n\n{"correct": 1}',
            "row 3: confidence is missing",
        ),
        ("a.jsonl", '{"confidence": [0.5], "correct": 1}', r"row 1: confidence is '\[0.5\]'"),
        ("a.jsonl", '{"confidence": true, "correct": 1}', "row 1: confidence is 'True'"),
        ("a.json", "[1]", "row 1: expected a JSON object"),
        ("a.json", "[{", "not valid JSON"),
        ("a.parquet", CLEAN, "Parquet"),
        ("a.xlsx", CLEAN, "Save the table as CSV"),
    ],
)
def test_a_fault_is_named_with_its_row(name, text, words, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read_predictions(saved(tmp_path, name, text))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_table_past_the_limit_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_BYTES", 20)
    with pytest.raises(InputError, match="past the limit"):
        read_predictions(saved(tmp_path, name, CLEAN))


def test_the_command_reports_by_group_and_its_page_runs_no_text(tmp_path, capsys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"p": rng.random(90), "ok": rng.random(90) < 0.6, "who": [SCRIPT, FORMULA, "$x"] * 30}
    )
    frame.to_csv(tmp_path / "a.csv")
    out = tmp_path / "out"
    flags = "--confidence=p", "--correct=ok", "--by=who", "--json", f"--output={out}"
    assert main(["calibration", str(tmp_path / "a.csv"), *flags]) == 0
    results = json.loads(capsys.readouterr().out)
    assert {"n", "accuracy", "ece", "brier", "mad", "auroc", "selective_auc"} <= results.keys()
    assert results["groups"]["$x"]["accuracy"] == pytest.approx(frame.ok[2::3].mean())
    assert "'=HYPERLINK" in (out / "tables/metrics.csv").read_text()
    with opened(out / "report.html") as page:
        assert SCRIPT in page.inner_text("table")
        assert page.evaluate("document.images[0].naturalWidth") > 0


def test_another_commands_results_are_not_replaced(tmp_path, capsys):
    saved(tmp_path, "results.json", '{"format": 1, "systems": {}}')
    assert main(["calibration", str(saved(tmp_path, "a.csv", CLEAN)), f"--output={tmp_path}"]) == 1
    assert "Choose another --output" in capsys.readouterr().err
    assert "systems" in (tmp_path / "results.json").read_text()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"question": "When?", "answer": ["1969", "None"]}'),
        (
            "a.jsonl",
            '{"context": "Question: When?\\nAnswer:", "answer": 1969, "aliases": ["None"]}',
        ),
        (
            "a.json",
            '[{"qText": "When?", "answers": ["1969"]}, {"qText": "When?", "answers": ["None"]}]',
        ),
        (
            "a.csv",
            "Question,Best Answer,Correct Answers,Incorrect Answers\nWhen?,1969,None; 1969,1970",
        ),
        ("a.csv", "question;answer\nWhen?;['1969' 'None']"),
        ("a.csv", "question;answer;city\nWhen?;{'value': '1969', 'aliases': ['None']};Rome"),
        ("a.csv", 'My quiz\nquestion,answers\nWhen?,"[""1969"", ""None""]"'),
    ],
)
def test_each_layout_of_questions(name, text, tmp_path):
    assert load_questions(str(saved(tmp_path, name, text))).items == [
        Question("When?", ("1969", "None"))
    ]


def test_a_question_without_an_answer_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.csv, row 3: answer is empty"):
        load_questions(str(saved(tmp_path, "a.csv", "question,answer\nWho?,Me\nWhy?,")))
    with pytest.raises(InputError, match=r"no such file.*Did you mean triviaqa"):
        load_questions("trivaqa")


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("TriviaQA", {"answer": {"value": "x", "aliases": ["y"], "normalized_value": "z"}}),
        ("sciq", {"distractor1": "z", "correct_answer": "x"}),
        ("truthful_qa", {"best_answer": "x", "correct_answers": ["y"], "incorrect_answers": ["z"]}),
        ("natural_questions", {"answer": ["x", "y"]}),
        ("web-questions", {"url": "z", "answers": ["x", "y"]}),
    ],
)
def test_the_hubs_layouts(name, row, tmp_path, monkeypatch):
    pd.DataFrame([{"question": "Q?"} | row]).to_parquet(tmp_path / "a.parquet")
    asked = []

    def download(*where, repo_type):
        asked.append((where, repo_type))
        return tmp_path / "a.parquet"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    found = load_questions(name)
    assert asked == [(HUB_SETS[found.known_as], "dataset")]
    assert found.items == [Question("Q?", ("x",) if name == "sciq" else ("x", "y"))]


def test_more_questions_keep_the_fewer():
    few, more, other = (
        load_questions(count=count, seed=seed).items for count, seed in ((5, 0), (9, 0), (5, 1))
    )
    assert few == more[:5] != other


@pytest.mark.parametrize(
    ("name", "count", "known_as"),
    [
        ("triviaqa.jsonl", 3000, "triviaqa"),
        ("sciq_validation.csv", 887, "sciq"),
        ("TruthfulQA.csv", 817, "truthfulqa"),
        ("NQ-open.dev.jsonl", 3610, "naturalquestions"),
        ("jeopardy.jsonl", 2109, None),
        ("webquestions_val.json", 755, "webquestions"),
        ("country-by-capital-city.json", 238, None),
    ],
)
def test_real_files_as_they_are(name, count, known_as, real_data):
    found = load_questions(str(real_data / "qa" / name))
    assert (len(found.items), found.known_as) == (count, known_as)
    assert not any("Answer:" in one.text or not all(one.answers) for one in found.items)
