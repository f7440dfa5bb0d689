"""Bayesian linear models."""

from ._bbvi import BBVILogisticRegression

__all__ = ["BBVILogisticRegression"]
