"""Helpers for the tests of roster imports."""

from openpyxl import Workbook

ANY_TIME = "any time"
WEEKDAYS = "Mon,Tue,Wed,Thu,Fri"


def read_access(commands):
    """Return each person's access rules as text, in order of name."""
    return [record["access"] for record in commands.json("people", "list")]


def make_workbook(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook
