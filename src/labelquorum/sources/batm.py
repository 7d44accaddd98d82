"""BATM (Wang et al., 2020): a topic model trained as a bidirectional Wasserstein GAN.

A critic with clipped weights must tell (a text, the encoder's topics) from (the generator's text,
Dirichlet topics). Three changes let it learn in seconds: the critic has no batch norm, it sees the
words scaled up, and the generator starts at the corpus's word shares.
"""

import numpy as np
import torch
from torch import Tensor, nn

from labelquorum.nn.training import AdamW, Schedule, Step, train
from labelquorum.sources.corpus import Corpus

SCHEDULE = Schedule(min_steps=800, batch_size=128, learning_rate=0.001)
CRITIC_STEPS, CLIP, CONCENTRATION, WORD_SCALE = 2, 0.01, 0.1, 5.0


def _network(n_in: int, n_out: int, norm: type[nn.Module] = nn.BatchNorm1d) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, 100), norm(100), nn.LeakyReLU(0.1), nn.Linear(100, n_out))


def batm(corpus: Corpus) -> np.ndarray:
    n_words, n_topics = corpus.frequent_words.shape[1], corpus.n_classes
    encoder, generator = _network(n_words, n_topics), _network(n_topics, n_words)
    players = nn.ModuleList([encoder, generator]).to(corpus.device)
    critic = _network(n_words + n_topics, 1, nn.Identity).to(corpus.device)
    critic_optimiser = AdamW(critic, betas=(0.5, 0.999))
    prior = torch.distributions.Dirichlet(
        torch.full([n_topics], CONCENTRATION, device=corpus.device)
    )
    background = torch.from_numpy(corpus.frequent_words.sum(0) + 0.01).log().to(corpus.device)

    def texts(rows: np.ndarray) -> Tensor:
        return nn.functional.normalize(corpus.word_rows(rows), p=1)

    def distance(pairs: Tensor) -> Tensor:
        real, generated = critic(pairs).chunk(2)
        return real.mean() - generated.mean()

    def loss(step: Step) -> dict[str, Tensor]:
        real, drawn = texts(step.rows), prior.sample(torch.Size([len(step.rows)]))
        topics = torch.cat([encoder(real).softmax(1), drawn])
        words = torch.cat([real, (generator(drawn) + background).softmax(1)])
        pairs = torch.cat([topics, WORD_SCALE * words], 1)
        for _ in range(CRITIC_STEPS):
            critic_optimiser.step(-distance(pairs.detach()), SCHEDULE.learning_rate)
            for weight in critic.parameters():
                weight.data.clamp_(-CLIP, CLIP)
        return {"loss": distance(pairs)}

    train("BATM", players, loss, len(corpus), SCHEDULE, momentum=0.5)
    return corpus.predict(lambda rows: encoder(texts(rows)))
