"""Pack rows of ids into blocks, from Arrow to Arrow. Only the rows' lengths decide the layout."""
