"""Builds and serves the static site; runs on a desktop only."""
