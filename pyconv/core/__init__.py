"""What a computation is: geometry, activations, operations and graphs of them. Nothing runs here."""
