"""Search and the checking of quotations, in scripts other than the Latin one."""

import pytest

from assay import research

from support.languages import LANGUAGES
from support.researcher import claim


@pytest.mark.parametrize("language", LANGUAGES.values(), ids=LANGUAGES)
@pytest.mark.parametrize("quoted", ["“{}”", "「{}」"])
def test_only_an_invented_quotation_is_flagged(bench, language, quoted):
    source = bench.ingest(language.essay)
    texts = (f"{quoted.format(one)}[{source}]" for one in (language.quotation, language.invented))
    [said] = bench.play("find-considerations", [claim(f"Claim {n}.", text) for n, text in enumerate(texts)])
    assert ["Flagged" in result for result in said] == [False, True]


def test_search_finds_a_word_and_not_its_letters(project, lab):
    found_by = {
        "地铁": "地铁图不画街道吗？",
        "地图": "地图有什么用？",
        "距離": "本当の距離はいくらか？",
        "ถนน": "แผนที่ไม่แสดงถนนหรือ",
        "काल": "यह काल क्या है?",
        "कुल": "यह कुल क्या है?",
        "يريد": "ماذا يُرِيدُ الراكب؟",
    }
    workspace = research.Workspace.create(lab, "नक्शे")
    for question in found_by.values():
        workspace.ask(question)
    for word, question in found_by.items():
        assert [page["headline"] for page in project.json("research search --workspace नक्शे", word)] == [question]
