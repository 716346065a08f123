"""One model call as a state machine without I/O."""
