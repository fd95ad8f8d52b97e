"""The WebGL2 device: the only package that talks to JavaScript, and only once it is opened."""
