from calibrant._cli.gate import report as report  # BRIDGE
