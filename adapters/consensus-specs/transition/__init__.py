"""Seals chains and runs them through the state transition, with no node."""
