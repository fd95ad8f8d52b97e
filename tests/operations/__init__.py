"""Tests of single operations through the public functions, on both back ends."""
