"""The scripts behind the manual's figures. README.md is their index."""
