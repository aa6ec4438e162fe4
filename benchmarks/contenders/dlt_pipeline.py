"""dlt with the settings that its documentation gives for speed: an Arrow back end and the CSV loader."""

import os
from urllib.parse import quote_plus

import dlt
import sqlalchemy as sa
from dlt.sources.sql_database import sql_database
from sqlalchemy.dialects.mssql.base import MSDialect

# Babelfish fails the foreign key query of SQLAlchemy's reflection, and these tables have no such key.
MSDialect.get_multi_foreign_keys = lambda *_, **__: []

source = sql_database(
    credentials=sa.create_engine(f"mssql+pyodbc:///?odbc_connect={quote_plus(os.environ['SOURCE_ODBC'])}"),
    table_names=os.environ["TABLES"].split(),
    schema="dbo",
    backend="pyarrow",
    chunk_size=50_000,
    reflection_level="full_with_precision",
)
destination = dlt.destinations.postgres(os.environ["TARGET_URL"])
pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination=destination, dataset_name="public")
pipeline.run(source.parallelize(), loader_file_format="csv")
