"""Whole jobs, callable from Python."""
