"""The thesis's studies that ``skbayes-al run`` does not cover."""
