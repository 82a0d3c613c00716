"""Chinese, Japanese, Thai, Hindi and Arabic work as English does."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from assay import Refused
from assay.forks.differences import cuts, word_diff
from assay.iterate import diagnose
from assay.llm.messages import word_weight
from assay.research.matching import quotes
from assay.text import count_words, sentences, split_words, words, words_as_written
from assay.versus import essays
from assay.versus.imports import add
from assay.versus.writers.stages import first_draft
from assay.views.differences import inline_diff

from support.languages import LANGUAGES

in_each_language = pytest.mark.parametrize("language", LANGUAGES.values(), ids=LANGUAGES)


@in_each_language
def test_an_essay_goes_through_with_sensible_lengths_and_no_flag(project, lab, server, language):
    project.write("essays/maps.md", language.essay)
    project.json("versus add essays --source", language.title)
    server.play(f"<continuation>{language.continuation}</continuation>")
    assert project.json("versus complete --model lab/small")["done"] == 1
    [asked] = re.findall(r"about (\d+) words", server.requests[0].text)
    assert 30 <= int(asked) <= 55
    server.play("Each makes its case.\n\nApproximately indifferent between A and B")
    assert project.json("versus judge --model lab/small")["done"] == 1
    assert [list(diagnose(lab, run["id"]).flags) for run in project.json("runs")] == [[], []]


@in_each_language
def test_a_draft_is_criticised_and_edited_with_no_flag(project, server, language):
    first, *rest = sentences(language.continuation)
    edited = " ".join([language.invented, language.question, *rest])
    replies = {
        "writer": f"<continuation>{language.continuation}</continuation>",
        "critic": f"<critique>“{first}” {language.question}</critique>",
        "editor": f"<cuts>“{first}”</cuts><continuation>{edited}</continuation>",
    }
    server.script = lambda request: replies[request.role]
    project.write("essays/maps.md", language.essay)
    project.json("versus add essays")
    project.json("versus complete --model lab/small --orch draft_and_edit --budget 2 --workflow-arg n_critics=1")
    assert [run["flags"] for run in project.json("runs --diagnose")] == [[]]
    assert project.json("versus export texts")[-1]["text"] == edited


@in_each_language
def test_an_eval_scores_by_words_and_raises_no_flag(project, server, language):
    replies = [language.answer, language.wordy_answer, language.title]
    rows = ({"input": f"{n}. {language.question}", "target": language.answer} for n in range(3))
    project.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    server.script = lambda request: replies[int(re.search(r"(\d)\. ", request.text)[1])]
    project.json("eval run rows.jsonl --model lab/small --score f1")
    same, wordy, wrong = (row["scores"]["f1"] for row in project.json("eval export rows"))
    assert (same, wrong) == (1, 0)
    assert 0.5 <= wordy < 0.9
    assert [run["flags"] for run in project.json("runs --diagnose")] == [[], [], []]


# For each essay's text, measured with tiktoken's o200k_base and cl100k_base.
TOKENS_A_WORD = {
    "Chinese": (1.4, 2.1),
    "Japanese": (1.4, 1.8),
    "Thai": (1.6, 3.5),
    "Hindi": (1.4, 4.5),
    "Arabic": (1.6, 3.8),
}


@pytest.mark.parametrize("name", LANGUAGES)
def test_an_estimate_allows_for_the_tokens_that_a_script_takes(project, name):
    text, (fewest, most) = " ".join([LANGUAGES[name].ending] * 20), TOKENS_A_WORD[name]
    project.configure('[models."lab/reader"]\nprice = { input = 1000000, output = 0 }')  # A dollar a token.
    project.write("rows.jsonl", json.dumps({"input": text, "target": "x"}))
    tokens = project.json("eval run rows.jsonl --model lab/reader --score f1 --dry-run")["estimate_usd"]
    assert fewest < tokens / len(split_words(text)) < 1.15 * most


@pytest.mark.parametrize("name", LANGUAGES)
def test_a_long_continuation_has_room_under_the_costlier_tokenizer(project, server, name):
    language = LANGUAGES[name]
    long = replace(language, opening=(language.continuation,) * 3, ending="\n\n".join([language.ending] * 40))
    project.write("essays/maps.md", long.essay)
    project.json("versus add essays")
    project.json("versus complete --model stream/small")
    [asked] = re.findall(r"about (\d+) words", server.requests[0].text)
    assert server.requests[0].body["max_tokens"] > int(asked) * TOKENS_A_WORD[name][1] > 2_000


def test_accents_and_curly_quotes_do_not_change_the_weight_of_a_word():
    assert word_weight("L’été dernier, « nous » avons dessiné une carte de la région pour les voyageurs du matin.") == 1


@in_each_language
def test_an_answer_without_tags_is_no_refusal_and_a_refusal_is(language):
    assert first_draft(language.continuation) == language.continuation
    with pytest.raises(Refused, match="declined"):
        first_draft(language.refusal)


@in_each_language
def test_a_quotation_is_found_and_an_invented_one_is_not(language):
    assert quotes(language.quotation, language.ending)
    assert not quotes(language.invented, language.ending)


def test_an_ellipsis_cannot_hide_a_chinese_negation():
    assert quotes("这张地图的作者……关心真实的距离", "这张地图的作者一直很关心真实的距离。")
    assert not quotes("这张地图的作者……关心真实的距离", "这张地图的作者并不关心真实的距离。")


@in_each_language
def test_a_diff_shows_the_sentence_that_went_as_it_was_written(language):
    first, second, third = sentences(language.ending)
    shorter = re.sub(f"{second} ?", "", language.ending)
    spans = word_diff(language.ending, shorter)
    assert [(span.kind, span.text) for span in spans] == [("same", first), ("removed", second), ("same", third)]
    assert f"[-{second}-]" in inline_diff(spans)
    assert cuts(language.ending, shorter) == [second]
    assert "".join(words_as_written(language.ending)) == language.ending


def test_vowel_signs_belong_to_their_word():
    assert words("काल, कुल।") == ["काल", "कुल"]


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("## Don't split e-mail, 3.14 or a/b — ever", 7),
        ("The sign over the gate said 我们今天去图书馆 and we went in.", 11),
        ("यह काल है ।", 3),
        ("지도는 무언가를 생략한다.", 3),
    ],
)
def test_text_with_spaces_is_counted_at_its_spaces(text, length):
    assert (count_words(text), split_words(text)) == (length, text.split())


def test_latin_words_and_numbers_count_among_chinese_ones():
    assert split_words("我们用Python写了3.5天，很好。")[:5] == ["我们", "用", "Python", "写", "了"]


def test_the_dictionaries_are_loaded_only_for_text_that_needs_them():
    code = "import sys, assay.text as t; t.count_words('café काल'); t.words('é'); print('icu4py' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_names_that_differ_in_a_vowel_sign_get_two_ids_and_an_old_id_stays(project, lab):
    hindi = LANGUAGES["Hindi"]
    project.write("essays/काल.md", hindi.essay)
    project.write("essays/कुल.md", replace(hindi, ending=hindi.continuation).essay)
    first, second = add(lab, [project.root / "essays"], dry_run=True).essays
    assert (first.id, second.id) == ("local__काल", "local__कुल")
    with lab.database.transaction() as connection:
        essays.append(connection, replace(first, id="local__क-ल"))
    again = add(lab, [project.root / "essays"])
    assert ([one.id for one in again.unchanged], [one.id for one in again.added]) == (["local__क-ल"], ["local__कुल"])
