import numpy as np
import planted
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from labelquorum.encoders.featurizer import Featurizer, default_text_model
from labelquorum.encoders.languages import languages_of
from labelquorum.encoders.pretrained import MULTILINGUAL_MODEL, TEXT_MODEL, Pretrained
from labelquorum.encoders.splitting import Splitter
from labelquorum.encoders.words import Words
from labelquorum.storage.records import load_record, save_record

ENGLISH = "The parcel that I ordered last week has still not arrived."
GERMAN = "Das Paket, das ich letzte Woche bestellt habe, ist noch nicht angekommen."
SPANISH = "El paquete que pedí la semana pasada todavía no ha llegado."
CHINESE = "我上个星期订的包裹还没有送到"
TAMIL = "நான் கேட்ட பொருள் இன்னும் வரவில்லை"
HAUSA = "Kayan da na saya makon jiya har yanzu ba su iso gidanmu ba."


@pytest.mark.parametrize(
    ("texts", "descriptions", "expected"),
    [
        ([ENGLISH] * 50, ["late", "lost parcel"], TEXT_MODEL),
        (planted.texts()[0], [], TEXT_MODEL),
        ([ENGLISH] * 97 + [GERMAN] * 3, [], TEXT_MODEL),
        ([ENGLISH] * 8 + [GERMAN], [], TEXT_MODEL),
        ([f"SKU-{k:05}" for k in range(99)] + [GERMAN] * 2, [], TEXT_MODEL),
        (["", "\x00\x85\ud800\uffff", "👍"], [], TEXT_MODEL),
        ([HAUSA] * 50, [], TEXT_MODEL),
        ([GERMAN] * 50, [], MULTILINGUAL_MODEL),
        ([CHINESE], [], MULTILINGUAL_MODEL),
        ([TAMIL] * 50, [], MULTILINGUAL_MODEL),
        ([ENGLISH] * 88 + [GERMAN, SPANISH, CHINESE] * 4, [], MULTILINGUAL_MODEL),
        ([ENGLISH] * 50, [GERMAN, SPANISH], MULTILINGUAL_MODEL),
    ],
)
def test_the_default_encoder_suits_the_languages(texts, descriptions, expected):
    assert default_text_model(texts, descriptions) == expected


def test_the_note_names_the_encoder_and_the_languages():
    languages = languages_of([ENGLISH] * 3 + [GERMAN] * 7)
    featurizer = Featurizer("texts", Pretrained("a/model", "0"), languages=languages)
    assert featurizer.notes == ["The texts (70% German, 30% English) are encoded by a/model."]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("किताबें और कुर्सियाँ।", "किताबें और कुर्सियाँ"),
        ("我们喜欢喝茶和咖啡\uff0ciPhone很贵", "我们 喜欢 喝茶 和 咖啡 iphone 很 贵"),
        ("新しいカメラと辞書", "新しい カメラ 辞書"),
        ("ฉันชอบกินข้าว", "ฉัน ชอบ กิน ข้าว"),
        ("Cafe\u0301 l\u2019été İzmir ❤️‍🔥", "café été izmir"),
    ],
)
def test_words_are_whole(text, words):
    assert Splitter([])(text) == words.split()


def test_english_is_split_as_scikit_learn_splits_it():
    rng, plain = np.random.default_rng(0), CountVectorizer().build_analyzer()
    for letters in ["abC1_ .'-", "abC1_ .'-é\u2019"]:
        for _ in range(200):
            text = "".join(rng.choice(list(letters), 30))
            assert Splitter([])(text) == plain(text)


def test_pieces_that_always_go_together_are_one_word(tmp_path):
    rng, words = (
        np.random.default_rng(0),
        "运动员 宇航员 电视剧 人工智能 咖啡 面包 天气 音乐 医院 学校 手机",
    )
    texts = ["".join(rng.choice(words.split(), 3)) for _ in range(200)]
    assert "员" in Splitter([])("运动员")
    fitted = Words.fit(texts, languages_of(texts))
    assert fitted.vocabulary == sorted(words.split())
    save_record(fitted, tmp_path / "words")
    assert (load_record(Words, tmp_path / "words").count(texts) != fitted.count(texts)).nnz == 0


def test_the_stop_words_of_each_language_are_left_out():
    texts = [ENGLISH, GERMAN, SPANISH] * 5
    vocabulary = set(Words.fit(texts, languages_of(texts)).vocabulary)
    assert {"parcel", "paket", "paquete"} <= vocabulary
    assert not {"the", "das", "nicht", "que", "todavía"} & vocabulary


def test_an_earlier_format_keeps_its_splitting():
    earlier = Words(["दर", "किताबें"], projection=None)
    assert earlier.count(["सुंदर किताबें"]).toarray().tolist() == [[1, 0]]
