"""The work of ``skbayes-al suggest`` and ``predict``. It has no public names."""
