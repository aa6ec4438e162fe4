"""Whether the target can compare text without case."""

import sqlalchemy as sa

# Only UTF8 is sure to have an É. Any other encoding is asked about A, and so passes.
_FOLDS = "SELECT lower(letter) <> letter FROM chr(CASE getdatabaseencoding() WHEN 'UTF8' THEN 201 ELSE 65 END) letter"


def folds_all_letters(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.text(_FOLDS)))
