"""Facts and needs in, a Choice out. Nothing here touches the disk or the loader."""
