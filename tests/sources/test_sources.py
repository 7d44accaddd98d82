import numpy as np
import planted
import pytest

from labelquorum.data.items import Items
from labelquorum.encoders.featurizer import fit_featurizer
from labelquorum.readers.images import open_image
from labelquorum.sources import SOURCES, find_source
from labelquorum.sources.corpus import Corpus


@pytest.fixture(scope="module")
def corpora():
    """By what a source needs. The texts' features are weak, and the nodes' attributes too."""
    (vectors, truth), (texts, topics) = planted.blobs([100] * 3, width=40), planted.texts()
    attributes, edges, communities = planted.graph()
    weak = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
    embedding = fit_featurizer(Items(np.zeros(300, bool), texts=texts, vectors=weak))[1]
    likeness = np.eye(3, dtype=np.float32)[topics] + 0.6 * weak[:, :3] + np.float32([1, 0, 0])
    classes = list(planted.TOPICS)
    of_texts = Corpus(
        embedding.features, classes, texts=texts, words=embedding.words, likeness=likeness
    )
    return {
        None: (Corpus(vectors, classes), truth),
        "texts": (of_texts, topics),
        "texts and class names": (of_texts, topics),
        "a graph": (Corpus(attributes, classes, edges=edges), communities),
    }


def labels_of(corpus, name):
    answer = np.asarray(corpus.once(SOURCES[name].vote))
    return answer.argmax(1) if answer.ndim == 2 else answer


@pytest.mark.parametrize("name", SOURCES)
def test_each_source_recovers_planted_classes(corpora, name):
    corpus, truth = corpora[SOURCES[name].needs]
    assert planted.matched_accuracy(labels_of(corpus, name), truth) > 0.9


@pytest.mark.parametrize("name", ["contrastive", "mixture", "spectral"])
def test_general_sources_use_the_edges(corpora, name):
    corpus, truth = corpora["a graph"]
    assert planted.matched_accuracy(labels_of(corpus, name), truth) > 0.9
    assert (
        planted.matched_accuracy(labels_of(Corpus(corpus.features, corpus.classes), name), truth)
        < 0.85
    )


def test_a_classifier_votes_in_its_own_labels(corpora, tiny_bert):
    from transformers import pipeline

    corpus, folder = corpora["texts"][0], tiny_bert(["FOOD", "SPORT"])
    answer = find_source(f"hf:{folder}").vote(corpus)
    for row in (0, 7, 299):
        (expected,) = pipeline("text-classification", folder)(corpus.texts[row])
        assert answer.loc[row, expected["label"]] == pytest.approx(expected["score"], abs=1e-6)


def test_an_entailment_model_chooses_among_the_descriptions(tiny_bert):
    from transformers import pipeline

    folder, descriptions = tiny_bert(["contradiction", "entailment"]), ["soup bread", "goal match"]
    corpus = Corpus(
        np.zeros((2, 1)), ["a", "b"], descriptions=descriptions, texts=["", "orbit star"]
    )
    answer = find_source(f"hf:{folder}").vote(corpus)
    expected = pipeline("zero-shot-classification", folder)("orbit star", descriptions)
    assert answer.loc[1, "a"] == pytest.approx(
        expected["scores"][expected["labels"].index("soup bread")], abs=1e-7
    )


def test_an_image_classifier_and_clip(tiny_vit, tmp_path):
    import transformers as hf

    images, _ = planted.images(1)
    corpus = Corpus(np.zeros((3, 1)), ["x", "y"], descriptions=["a", "b"], images=images)
    processor = hf.AutoImageProcessor.from_pretrained(tiny_vit)
    classifier = hf.ViTForImageClassification.from_pretrained(tiny_vit, id2label={0: "y", 1: "x"})
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    words = ["<|startoftext|>", "a</w>", "<|endoftext|>", "b</w>"]
    tokenizer = hf.CLIPTokenizer(vocab={word: k for k, word in enumerate(words)}, merges=[])
    vision = sizes | {"image_size": 16, "patch_size": 8}
    clip = hf.CLIPModel(hf.CLIPConfig(text_config=sizes | {"vocab_size": 4}, vision_config=vision))
    for name, parts in {"classifier": [classifier], "clip": [clip, tokenizer]}.items():
        for part in (processor, *parts):
            part.save_pretrained(tmp_path / name)

    picture = open_image(images[2])
    answer = find_source(f"hf:{tmp_path / 'classifier'}").vote(corpus)
    best = hf.pipeline("image-classification", str(tmp_path / "classifier"))(picture)[0]
    assert answer.loc[2, best["label"]] == pytest.approx(best["score"], abs=1e-5)
    answer = find_source(f"hf:{tmp_path / 'clip'}").vote(corpus)
    best = hf.pipeline("zero-shot-image-classification", str(tmp_path / "clip"))(
        picture, ["a", "b"]
    )[0]
    assert answer.loc[2, {"a": "x", "b": "y"}[best["label"]]] == pytest.approx(
        best["score"], abs=1e-5
    )
