"""The ready-made modules. Those without parameters are dataclasses of their function's settings."""
