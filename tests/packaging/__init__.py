"""Tests of the wheel, its commands, and the places where it is installed."""
