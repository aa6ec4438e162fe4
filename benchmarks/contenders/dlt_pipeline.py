"""dlt with the settings that its documentation gives for speed: one of its two Arrow back ends, and the CSV loader."""

import os
from urllib.parse import quote_plus

import dlt
import sqlalchemy as sa
from dlt.sources.sql_database import sql_database
from sqlalchemy.dialects.mssql.base import MSDialect

# Babelfish fails the foreign key query of SQLAlchemy's reflection, and these tables have no such key.
MSDialect.get_multi_foreign_keys = lambda *_, **__: []

backend = os.environ["BACKEND"]
streaming = {"conn": os.environ["CONNECTORX_URL"], "return_type": "arrow_stream"}
source = sql_database(
    credentials=sa.create_engine(f"mssql+pyodbc:///?odbc_connect={quote_plus(os.environ['SOURCE_ODBC'])}"),
    table_names=os.environ["TABLES"].split(),
    schema="dbo",
    backend=backend,
    backend_kwargs=streaming if backend == "connectorx" else None,
    chunk_size=50_000,
    reflection_level="full_with_precision",
)
destination = dlt.destinations.postgres(os.environ["TARGET_URL"])
pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination=destination, dataset_name="public")
# Parallelized, dlt 1.31 fails on a hundred tables.
pipeline.run(source, loader_file_format="csv")
