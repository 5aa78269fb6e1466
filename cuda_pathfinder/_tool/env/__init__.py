"""A tree of links that gives the chosen set the shape of a toolkit, for tools that expect one."""
