# The graph library, and what the tracer adds to the package.
