"""`--fit`: learning a head for each criterion, and testing it on labels that it never saw."""
