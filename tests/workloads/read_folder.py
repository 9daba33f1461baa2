"""read_folder.py FOLDER [old]: prints, as JSON, the rows and hosts that each engine finds in a store's table."""

import json
import sys

import duckdb
import pandas
import polars
import pyarrow.parquet

folder = sys.argv[1]
options = {"partitioning": None} if sys.argv[2:] else {}
lenient = {"extra_columns": "ignore", "missing_columns": "insert"}


def read_with_polars(path):
    return polars.scan_parquet(path, **lenient).collect() if sys.argv[2:] else polars.read_parquet(path)


columns = {
    "pandas": list(pandas.read_parquet(folder, **options)["host"]),
    "pyarrow": pyarrow.parquet.read_table(folder, **options)["host"].to_pylist(),
    "polars": read_with_polars(folder)["host"].to_list(),
    "polars-glob": read_with_polars(f"{folder}/*/*/*.parquet")["host"].to_list(),
    "duckdb": [row[0] for row in duckdb.sql(f"SELECT host FROM '{folder}/**/*.parquet'").fetchall()],
}
rows = [{"engine": name, "rows": len(hosts), "hosts": " ".join(sorted(set(hosts)))} for name, hosts in columns.items()]
print(json.dumps(rows))
