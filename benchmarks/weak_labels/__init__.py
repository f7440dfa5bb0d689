"""Learning from a language model's answers, or from a team's."""
