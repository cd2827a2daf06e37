"""The model file: safetensors arrays, and JSON that says what they are."""
