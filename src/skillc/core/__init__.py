"""What a skill is: its schemas, its contract, its messages on the wire and its tools."""
