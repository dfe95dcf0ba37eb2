"""SQLite's page cache is full at 2 MB, after about 70,000 steps."""

import itertools
import sqlite3

ROWS, DB = itertools.count(1), sqlite3.connect("rows.db")
DB.execute("pragma synchronous=off")
DB.execute("create table rows(number, text)")


def step():
    number = next(ROWS)
    DB.execute("insert into rows values(?, ?)", (number, "x" * 20))
    if number % 100 == 0:
        DB.commit()
