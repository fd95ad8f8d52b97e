"""What a computation is: geometry, activations, operations, graphs and layouts."""
