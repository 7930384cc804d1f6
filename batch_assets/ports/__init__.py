"""The seams of the engine. A source, processor or target implements one of these in a module of its own."""
