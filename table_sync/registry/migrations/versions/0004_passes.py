"""Let the record know its source."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
