"""Labels and recorded scores, in the shapes that people and tools write them."""
