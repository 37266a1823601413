"""What a run stores: judgments, the signature and the results file, and the summary of them."""
