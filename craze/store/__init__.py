"""What craze keeps on disk, with a module or a few for each kind of file.

Start with `paths`, which says where everything is. The main records are `config` (the user's
settings), `index` (the saved sessions), `journal` (the events of each run) and `registry` (the
running hosts). Modules named `*_rules` do no I/O. Functions here block, so an actor calls those
that can take long in a thread.
"""
