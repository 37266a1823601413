"""Reading what a judge wrote."""
