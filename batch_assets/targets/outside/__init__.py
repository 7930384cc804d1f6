"""Targets that cannot join the ledger's transactions, and so keep a journal of their calls."""
