"""BATM (Wang et al., 2020): a topic model trained as a bidirectional Wasserstein GAN.

A critic must tell (text, the encoder's topics) from (the generator's text, Dirichlet topics). As in the
publication its weights are clipped, and it takes several steps for each of the other two's.
"""

import numpy as np
import torch
from torch import Tensor, nn

from labelquorum.sources.corpus import Corpus
from labelquorum.training import Schedule, Step, train

SCHEDULE = Schedule(min_steps=600, batch_size=128, learning_rate=0.003)
CRITIC_STEPS, CLIP, CONCENTRATION = 2, 0.01, 0.05


def _network(n_in: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(n_in, 100), nn.BatchNorm1d(100), nn.LeakyReLU(0.1), nn.Linear(100, n_out)
    )


def batm(corpus: Corpus) -> np.ndarray:
    n_words, n_topics = corpus.frequent_words.shape[1], corpus.n_classes
    players = nn.ModuleList([_network(n_words, n_topics), _network(n_topics, n_words)]).to(
        corpus.device
    )
    encoder, generator = players
    critic = _network(n_words + n_topics, 1).to(corpus.device)
    critic_optimiser = torch.optim.Adam(
        critic.parameters(), SCHEDULE.learning_rate / 3, (0.5, 0.999), fused=True
    )
    prior = torch.distributions.Dirichlet(
        torch.full([n_topics], CONCENTRATION, device=corpus.device)
    )

    def texts(rows: np.ndarray) -> Tensor:
        return nn.functional.normalize(corpus.word_rows(rows), p=1)

    def distance(pairs: Tensor) -> Tensor:
        real, generated = critic(pairs).chunk(2)
        return real.mean() - generated.mean()

    def loss(step: Step) -> dict[str, Tensor]:
        real, topics = texts(step.rows), prior.sample(torch.Size([len(step.rows)]))
        all_topics = torch.cat([encoder(real).softmax(1), topics])
        pairs = torch.cat([all_topics, torch.cat([real, generator(topics).softmax(1)])], 1)
        for _ in range(CRITIC_STEPS):
            critic_optimiser.zero_grad()
            distance(pairs.detach()).neg().backward()
            critic_optimiser.step()
            for weight in critic.parameters():
                weight.data.clamp_(-CLIP, CLIP)
        return {"loss": distance(pairs)}

    train("BATM", players, loss, len(corpus), SCHEDULE)
    return corpus.predict(lambda rows: encoder(texts(rows)))
