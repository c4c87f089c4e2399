"""Which products of different sellers are the same thing. docs/matching.md describes the method."""
