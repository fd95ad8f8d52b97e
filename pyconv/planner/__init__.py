"""From a graph to a list of draws: picks kernels and assigns textures, with no GL call."""
