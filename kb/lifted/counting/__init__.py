"""Lifted counting: populations are summed out by their histograms, and never pair by pair."""
