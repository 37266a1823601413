CLASS_STATISTICS = ("kappa", "exact")  # BRIDGE
