"""Builds states, blocks, votes and operations, honest or forged."""
