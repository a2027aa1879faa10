"""The review screen: a session's changes, to read, comment on, revert and land.

Start at `opening.py`. `screen.py` routes input to `view.py`, which holds the cursor, and to
`controller.py`, which calls `craze/tasks/`. `rows.py` turns a file into rows, `diff_pane.py` picks
those in view, `row_painter.py` draws each, and `layout.py` puts the frame together.
"""
