Change = object  # BRIDGE
