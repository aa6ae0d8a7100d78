"""The ZeRO-3 config and the YAML presets."""
