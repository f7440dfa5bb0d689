"""What the commands say about a team's work."""

from ..labeling import Session


def say_team(session: Session) -> None:
    """Say how far the people agree, if several have answered."""
