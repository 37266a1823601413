"""The HTML reports, and the styles and item layout that they share with the labelling page."""
