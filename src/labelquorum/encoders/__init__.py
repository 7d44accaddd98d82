"""From items to features."""
