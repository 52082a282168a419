# What the exporters need.
