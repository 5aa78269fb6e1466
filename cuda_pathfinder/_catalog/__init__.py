"""Data: the components, the packages that ship them, the programs that use them, and features."""
