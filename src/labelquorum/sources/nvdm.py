"""NVDM-GSM (Miao et al., 2017): a variational topic model with a Gaussian softmax."""

import numpy as np
import torch
from torch import Tensor, nn

from labelquorum.nn.layers import mlp
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.sources.corpus import Corpus

SCHEDULE = Schedule(epochs=30, min_steps=300, max_steps=4000, batch_size=256, learning_rate=0.01)


def nvdm(corpus: Corpus) -> np.ndarray:
    words, n_topics = corpus.frequent_words, corpus.n_classes
    latent = max(8, n_topics)
    encoder, to_topics = mlp(words.shape[1], 128, 2 * latent), nn.Linear(latent, n_topics)
    topics = nn.Embedding(n_topics, words.shape[1])
    nn.init.normal_(topics.weight, std=0.1)
    parts = nn.ModuleList([encoder, to_topics, topics]).to(corpus.device)
    background = torch.from_numpy(words.sign().sum(0) + 1).log().to(corpus.device)

    def loss(step: Step) -> dict[str, Tensor]:
        bags = corpus.word_rows(step.rows)
        mean, log_spread = encoder(bags).chunk(2, 1)
        mixture = to_topics(mean + log_spread.exp() * torch.randn_like(mean)).softmax(1)
        predicted = mixture @ (topics.weight + background).softmax(1)
        misfit = -(bags.sign() * (predicted + 1e-10).log()).sum(1).mean()
        kl = (0.5 * (mean.square() + (2 * log_spread).exp() - 1) - log_spread).sum(1).mean()
        # The KL term is phased in, or short texts are explained without their topics.
        return {"loss": misfit + step.progress * kl}

    train("NVDM-GSM", parts, loss, len(corpus), SCHEDULE)
    return corpus.predict(lambda rows: to_topics(encoder(corpus.word_rows(rows))[:, :latent]))
