"""Generators that turn the op table into Python wrappers and C loops."""
