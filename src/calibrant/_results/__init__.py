"""What a run leaves behind: results, the signature and the acceptance record."""
