"""How many labels the strategies and models save."""
