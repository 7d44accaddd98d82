"""A real instruction model, served on 127.0.0.1."""

import json
import threading

import numpy as np
import planted
import pytest
import torch
from chat_server import chat_server, completion

from labelquorum import QuorumClassifier

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = '{"label": "'


@pytest.fixture(scope="module")
def small_model():
    """Returns a function that replies as a server does which holds its model to the schema."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, turn = AutoTokenizer.from_pretrained(MODEL), threading.Lock()
    network = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def entry(token, logprobs):
        return {"token": tokenizer.decode(token), "logprob": float(logprobs[token])}

    def reply(request):
        schema = request["response_format"]["json_schema"]["schema"]
        with turn:
            allowed = [tokenizer.encode(f'{k}"}}') for k in schema["properties"]["label"]["enum"]]
            chat = tokenizer.apply_chat_template(
                request["messages"], add_generation_prompt=True, tokenize=False
            )
            prompt = tokenizer(chat + OPENING, return_tensors="pt")

            def next_tokens(_, tokens):
                said = tokens[prompt.input_ids.shape[1] :].tolist()
                return [one[len(said)] for one in allowed if one[: len(said)] == said]

            made = network.generate(
                **prompt,
                max_new_tokens=max(map(len, allowed)),
                prefix_allowed_tokens_fn=next_tokens,
                eos_token_id=[one[-1] for one in allowed],
                output_logits=True,
                return_dict_in_generate=True,
            )
            tokens = [{"token": OPENING, "logprob": 0.0}]
            for token, logits in zip(
                made.sequences[0, -len(made.logits) :], made.logits, strict=True
            ):
                logprobs = logits[0].log_softmax(0)
                best = logprobs.topk(request["top_logprobs"]).indices
                others = [entry(other, logprobs) for other in best]
                tokens.append(entry(token, logprobs) | {"top_logprobs": others})
        return completion("".join(token["token"] for token in tokens), logprobs=tokens)

    return reply


def test_a_small_model_votes_softly_and_its_errors_do_no_harm(small_model, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path))
    texts, truth = planted.texts(40)
    options = {"sources": ["default", f"llm:{MODEL}"], "llm": {"budget": 15}}
    with chat_server(small_model) as requests:
        fitted = QuorumClassifier(list(planted.TOPICS), **options).fit(texts)
    assert len(requests) == 15
    assert "abstained" not in fitted.notes_[-1]
    assert np.mean(fitted.labels_ == np.take([*planted.TOPICS], truth)) > 0.9
    (answers,) = tmp_path.glob("answers/*")
    votes = [json.loads(line)[1][0] for line in answers.read_text().split("\n")[1:]]
    assert any(0.05 < share < 0.95 for vote in votes for share in vote["shares"])
