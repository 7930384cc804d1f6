"""`translate`: replaces values in the processor's output, by value maps and by the key maps of other loads."""
