"""Criteria that split where a treatment's effect on a 0/1 outcome differs."""

from forestkit_uplift._criteria import ChiSquared, Divergence, Euclidean, KullbackLeibler

__all__ = ["ChiSquared", "Divergence", "Euclidean", "KullbackLeibler"]
