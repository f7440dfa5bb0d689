"""Approximations to a net's posterior. An object here holds only settings."""

from ._dropout import MCDropout
from ._ensemble import Ensemble
from ._map import MAP

__all__ = ["MAP", "Ensemble", "MCDropout"]
