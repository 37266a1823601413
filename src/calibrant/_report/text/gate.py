coverage = gate_parts = is_shown = None  # BRIDGE
