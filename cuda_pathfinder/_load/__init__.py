"""The system's loader, on Linux and on Windows. Nothing here searches."""
