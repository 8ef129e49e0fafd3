"""Networks that stand in for the exact theory behind the same likelihood interface."""
