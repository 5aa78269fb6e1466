"""What the files of a package or a wheel show: GPU code, links, and builds of torch."""
