"""How good the models' probabilities and posteriors are."""
