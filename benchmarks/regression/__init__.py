"""The regressors' errors, intervals and picks."""
