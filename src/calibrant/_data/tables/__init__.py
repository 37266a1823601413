"""Any supported file or frame as rows of cells."""
