"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _settings()
    _receipts()
    _summaries()
    _replay()
    _sessions()


def _keys(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


def _numbers(*names: str) -> list[sa.Column[float]]:
    return [sa.Column(name, sa.Double, nullable=False) for name in names]


def _settings() -> None:
    counters = op.create_table("counters", *_keys("name"), sa.Column("value", sa.BigInteger, nullable=False))
    op.bulk_insert(counters, [{"name": "settings", "value": 0}, {"name": "receipts", "value": 0}])
    op.create_table(
        "settings",
        *_keys("kind", "key"),
        sa.Column("value", sa.Text),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.Double),
    )
    op.create_index("settings_by_revision", "settings", ["revision"])


def _receipts() -> None:
    op.create_table(
        "receipts",
        sa.Column("cursor", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("session", sa.Text),
        *_numbers("created"),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("receipts_by_id", "receipts", ["id"])
    op.create_index("receipts_by_user", "receipts", ["user", "cursor"])
    named = sa.text("session IS NOT NULL")
    op.create_index(
        "receipts_by_session", "receipts", ["user", "session", "cursor"], sqlite_where=named, postgresql_where=named
    )


def _summaries() -> None:
    op.create_table(
        "conversations",
        *_keys("user", "session"),
        sa.Column("agent", sa.Text),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("badge", sa.Text, nullable=False),
        sa.Column("calls", sa.BigInteger, nullable=False),
        *_numbers("updated"),
    )
    op.create_index("conversations_by_time", "conversations", ["user", "updated"])
    op.create_table(
        "activity",
        *_keys("user"),
        sa.Column("hour", sa.BigInteger, primary_key=True),
        *_keys("model", "level"),
        *_numbers("calls", "errors", "counted_calls", "thinking_tokens", "output_tokens", "seconds"),
        *_numbers("priced_calls", "cost"),
    )


def _replay() -> None:
    op.create_table(
        "replay",
        *_keys("user", "key"),
        *_numbers("used"),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("replay_by_use", "replay", ["used", "size"])


def _sessions() -> None:
    op.create_table(
        "sessions",
        *_keys("user", "id"),
        sa.Column("agent", sa.Text),
        sa.Column("title", sa.Text),
        sa.Column("titled", sa.Boolean, nullable=False),
        sa.Column("show_thinking", sa.Boolean),
        *_numbers("created", "updated"),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("message_count", sa.Integer, nullable=False),
        sa.Column("running", sa.Text),
        sa.Column("heartbeat", sa.Double),
        sa.Column("cancel", sa.Boolean, nullable=False),
    )
    op.create_index("sessions_by_time", "sessions", ["user", "updated"])
    op.create_table(
        "messages",
        *_keys("user", "session"),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("shown", sa.Text, nullable=False),
        sa.Column("kept", sa.Text),
        sa.ForeignKeyConstraint(["user", "session"], ["sessions.user", "sessions.id"], ondelete="CASCADE"),
    )
    op.create_index("messages_by_revision", "messages", ["user", "session", "revision"])
