"""read_exports.py FOLDER: prints the totals that pyarrow and DuckDB find in Caliper's files."""
import os
import sys

import duckdb
import pyarrow.compute as compute
import pyarrow.csv
import pyarrow.parquet

os.chdir(sys.argv[1])
for file in ["s.parquet", "s.csv", "f.parquet", "f.csv", "db/samples-0-000000.parquet"]:
    count, weight = ("self_samples", "self_weight") if file[0] == "f" else ("count", "weight")
    table = (pyarrow.csv.read_csv if file.endswith("csv") else pyarrow.parquet.read_table)(file)
    print(file, "pyarrow", compute.sum(table[count]), compute.sum(table[weight]))
    # The hash of whole rows makes DuckDB convert every column.
    row = duckdb.sql(f"SELECT sum({count}), sum({weight}), max(hash(t)) FROM '{file}' t").fetchall()[0]
    print(file, "duckdb", *row[:2])

times = pyarrow.parquet.read_table("s.parquet")["time"]
print(times.type, compute.max(times).as_py().isoformat())
query = """SELECT "frames"[2]."function", address FROM 's.parquet' WHERE module = '[kernel]'"""
caller, address = duckdb.sql(query).fetchall()[0]
print(caller, hex(address % 2**64))
