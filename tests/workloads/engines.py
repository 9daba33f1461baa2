"""engines.py ENGINE STORE SQL...: prints the rows of each query as a line of JSON.

The views are those of docs/fleet.md. For S3, the AWS_* variables give the server and the keys.
"""

import json
import os
import sys

TABLES = ["samples", "processes", "runs"]


def duckdb(store, queries):
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for table in TABLES:
        db.sql(f"CREATE VIEW {table} AS FROM read_parquet('{store}/{table}/*/*/*.parquet', union_by_name = true)")
    for query in queries:
        result = db.sql(query)
        yield [dict(zip(result.columns, row)) for row in result.fetchall()]


def clickhouse(store, queries):
    from chdb import session

    # Left to itself, its S3 client would ask a metadata service for the region.
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    url = store.replace("s3:/", os.environ["AWS_ENDPOINT_URL"])
    keys = f"'{os.environ['AWS_ACCESS_KEY_ID']}', '{os.environ['AWS_SECRET_ACCESS_KEY']}'"
    db = session.Session()
    db.query("SET output_format_json_quote_64bit_integers = 0")
    db.query("SET schema_inference_mode = 'union'")
    for table in TABLES:
        db.query(f"CREATE VIEW {table} AS SELECT * FROM s3('{url}/{table}/*/*/*.parquet', {keys})")
    for query in queries:
        yield [json.loads(line) for line in str(db.query(query, "JSONEachRow")).splitlines()]


def spark(store, queries):
    import pyspark
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    os.environ.update(PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local-cluster[2,1,1024]")
    builder = builder.config("spark.ui.enabled", False).config("spark.sql.shuffle.partitions", 4)
    db = builder.getOrCreate()
    for table in TABLES:
        db.sql(f"CREATE TEMPORARY VIEW {table} USING parquet OPTIONS (path '{store}/{table}', mergeSchema true)")
    for query in queries:
        yield [row.asDict() for row in db.sql(query).collect()]
    db.stop()


engine, store, *queries = sys.argv[1:]
for rows in {"duckdb": duckdb, "clickhouse": clickhouse, "spark": spark}[engine](store, queries):
    print(json.dumps(rows, default=str))
