"""How often the commands' 95% claims are false, and what they cost."""
