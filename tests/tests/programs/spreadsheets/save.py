"""Saves a CSV file as two workbooks with openpyxl: one of text cells, one of numbers and dates."""

import csv
import sys
from collections.abc import Callable
from datetime import date, datetime

from openpyxl import Workbook

Cell = str | int | float | date


def typed(text: str) -> Cell:
    readers: list[Callable[[str], Cell]] = [int, float, date.fromisoformat, datetime.fromisoformat]
    for read in readers:
        try:
            value = read(text)
        except ValueError:
            continue
        # A workbook's times have no zone.
        return text if isinstance(value, datetime) and value.tzinfo else value
    return text


def main(source: str, *targets: str) -> None:
    converters: list[Callable[[str], Cell]] = [str, typed]
    for target, convert in zip(targets, converters, strict=True):
        workbook = Workbook(write_only=True)
        sheet = workbook.create_sheet()
        with open(source, encoding="utf-8", newline="") as lines:
            for row in csv.reader(lines):
                sheet.append([convert(text) for text in row])
        workbook.save(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
