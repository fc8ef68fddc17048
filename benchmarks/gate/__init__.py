"""How often the gate and the monitor err, by simulation of their real code."""
