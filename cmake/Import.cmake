# The libraries that the Kineto importer needs.
