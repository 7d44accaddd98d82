"""From several unreliable sources to one classifier (Silva et al., 2022)."""
