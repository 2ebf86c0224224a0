"""A Sparkplug B 3.0 edge node: `payload` is the wire format, `session` the rules, and `node` the I/O."""
