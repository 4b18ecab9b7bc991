"""The distance itself: blocks in, a tile out. No files and no cluster."""
