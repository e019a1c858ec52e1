"""Follows a live node: what to gossip to it, and what it must then answer and hold."""
