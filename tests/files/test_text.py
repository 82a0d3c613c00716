import unicodedata
from decimal import Decimal

import pytest

from assay import UsageError
from assay.config import Project
from assay.files.text import decode
from assay.files.yaml import parse_yaml
from assay.hashing import digest
from assay.money import dollars

TEXT = "A café’s “naïve” menu — and plenty of ordinary words around it.\nSecond line.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode(TEXT.replace("\n", line_end).encode(encoding), "file") == TEXT


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Wczoraj poszedłem do sklepu, żeby kupić chleb. Było już późno."),
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy."),
        ("cp1251", "Вчера я пошёл в магазин за хлебом."),
        ("cp1253", "Χθες πήγα στο κατάστημα για ψωμί."),
        ("cp1254", "Dün ekmek almak için mağazaya gittim, ama kapalıydı."),
        ("gbk", "昨天我去商店买面包，可是已经关门了。"),
        ("cp932", "昨日パンを買いに店へ行きました。"),
        ("cp949", "어제 빵을 사러 가게에 갔습니다."),
        ("cp1252", "Price?,£5"),
        ("cp1252", "What is 6 × 7?,42"),
    ],
    ids=lambda value: value[:8] if value.isascii() else "",
)
def test_a_code_page_is_recognised(encoding, text):
    assert decode(text.encode(encoding), "file") == text


def test_decomposed_accents_are_composed():
    assert decode(unicodedata.normalize("NFD", TEXT).encode(), "file") == TEXT


def test_a_binary_file_is_named_as_such():
    with pytest.raises(UsageError, match=r"photo\.txt is a binary file"):
        decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "photo.txt")


def test_yaml_values_stay_as_written():
    assert parse_yaml("model: 4.10\nlevel: no", "file") == {"model": "4.10", "level": "no"}


def test_the_hash_behind_every_stored_key_never_changes():
    assert (
        digest({"b": 1, "a": ["é", None]}) == digest({"a": ["é", None], "b": 1}) == "b54dadc7e7ebbbd0409ae0e32a0458f4"
    )


@pytest.mark.parametrize(
    ("amount", "shown"),
    [("0", "$0.00"), ("0.5", "$0.50"), ("0.12345", "$0.123"), ("0.0000001", "$0.0000001"), ("1234.567", "$1,234.57")],
)
def test_a_small_cost_never_shows_as_nothing(amount, shown):
    assert dollars(Decimal(amount)) == shown


def test_keys_come_from_the_current_folder_then_the_project_then_the_environment(project, monkeypatch):
    for name in "ABC":
        monkeypatch.setenv(name, "environment")
    project.write(".env", "\ufeffA=project\r\nB=project\r\nC=\r\n")
    project.write("deep/er/.env", "export A='here'")
    found = Project.find(project.root / "deep/er")
    assert (found.root, [found.variable(name) for name in "ABC"]) == (project.root, ["here", "project", "environment"])


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[provider.lab]", "Did you mean 'providers'"),
        ("[models.x]\nmax_token = 5", "models.x: Unknown key 'max_token'. Did you mean 'max_tokens'"),
        ("[models.x]\nprice = { input = 1 }", "models.x.price.output: Field required"),
        ("[providers.x]\napi_key_env = 'sk-secret-123'", "not the key itself"),
        ("[providers.x]\nbase_url = 'http://me:sk-secret-123@127.0.0.1'", "may hold no login"),
        ("[models\n", "line 1"),
    ],
)
def test_a_mistake_in_the_settings_is_named(project, toml, message):
    project.write("assay.toml", toml)
    result = project.assay("runs")
    assert (result.code, message in result.err, "sk-secret" in result.err) == (2, True, False)
