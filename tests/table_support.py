"""Tables as files, written by the libraries that users' tools use."""

import csv
import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def workbook(*sheets, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
        edit(sheet)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(options=(), **columns):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **dict(options))
    return content.getvalue()
