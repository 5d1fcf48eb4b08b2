"""From tables to an immutable `Dataset`, and from that to splits."""
