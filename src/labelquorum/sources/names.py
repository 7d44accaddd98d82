"""The class names or descriptions as a source: which of them each text is most like."""

import pandas as pd
from scipy.special import softmax

from labelquorum.sources.corpus import Corpus


def names(corpus: Corpus) -> pd.DataFrame:
    # Some descriptions are nearer to every text than others, so each is judged against its own
    # mean.
    likeness = corpus.smooth(corpus.likeness - corpus.likeness.mean(0), hops=2)
    spread = (likeness - likeness.mean(1, keepdims=True)).std() + 1e-9
    return pd.DataFrame(softmax(3 * likeness / spread, axis=1), columns=corpus.classes)
