"""`verify`: a load's source is read and processed again, and compared with its target."""
