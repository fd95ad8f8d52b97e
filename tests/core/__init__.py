"""Tests of shape arithmetic, operations and graphs; they need no browser."""
