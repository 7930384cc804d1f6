"""Values as they travel: their types, their spellings, and exact conversion. Nothing here does I/O."""
