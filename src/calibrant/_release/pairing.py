Pairing = object  # BRIDGE
