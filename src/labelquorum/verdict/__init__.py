"""From every opinion to the final probabilities and each source's quality."""
