"""The models and checks behind the commands and the page."""
