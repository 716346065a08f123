"""The tables. A change here needs a migration. Times are seconds since the epoch."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

from ponder.store.columns import AnyText, Json

metadata = MetaData()

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

settings = Table(
    "settings",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", AnyText, primary_key=True),
    Column("value", Text),  # JSON; NULL tells other replicas of a removal
    Column("revision", BigInteger, nullable=False),
    Column("expires", Double),
    Index("settings_by_revision", "revision"),
)

receipts = Table(
    "receipts",
    metadata,
    # Only INTEGER makes this SQLite's own row id, which saves an index.
    Column("cursor", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("id", AnyText, nullable=False),
    Column("user", AnyText, nullable=False),
    Column("session", AnyText),
    Column("created", Double, nullable=False),
    Column("body", Json, nullable=False),
    Index("receipts_by_id", "id"),
    Index("receipts_by_user", "user", "cursor"),
    Index(
        "receipts_by_session",
        "user",
        "session",
        "cursor",
        sqlite_where=text("session IS NOT NULL"),
        postgresql_where=text("session IS NOT NULL"),
    ),
)

conversations = Table(
    "conversations",
    metadata,
    Column("user", AnyText, primary_key=True),
    Column("session", AnyText, primary_key=True),
    Column("agent", AnyText),
    Column("model", AnyText, nullable=False),
    Column("badge", AnyText, nullable=False),
    Column("calls", BigInteger, nullable=False),
    Column("updated", Double, nullable=False),
    Index("conversations_by_time", "user", "updated"),
)

activity = Table(
    "activity",
    metadata,
    Column("user", AnyText, primary_key=True),
    Column("hour", BigInteger, primary_key=True),  # its first second
    Column("model", AnyText, primary_key=True),
    Column("level", Text, primary_key=True),
    Column("calls", Double, nullable=False),
    Column("errors", Double, nullable=False),
    Column("counted_calls", Double, nullable=False),
    Column("thinking_tokens", Double, nullable=False),
    Column("output_tokens", Double, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("priced_calls", Double, nullable=False),
    Column("cost", Double, nullable=False),
)

replay = Table(
    "replay",
    metadata,
    Column("user", AnyText, primary_key=True),
    Column("key", AnyText, primary_key=True),
    Column("used", Double, nullable=False),
    Column("size", Integer, nullable=False),
    Column("body", Text, nullable=False),
    Index("replay_by_use", "used", "size"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("user", AnyText, primary_key=True),
    Column("id", AnyText, primary_key=True),
    Column("agent", AnyText),
    Column("title", AnyText),
    Column("titled", Boolean, nullable=False),  # by the user, or a model has been asked
    Column("show_thinking", Boolean),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("revision", BigInteger, nullable=False),  # that of its last message
    Column("message_count", Integer, nullable=False),
    Column("running", AnyText),  # the id of the turn under way
    Column("heartbeat", Double),
    Column("cancel", Boolean, nullable=False),
    Index("sessions_by_time", "user", "updated"),
)

messages = Table(
    "messages",
    metadata,
    Column("user", AnyText, primary_key=True),
    Column("session", AnyText, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("shown", Json, nullable=False),  # for people
    Column("kept", Json),  # for the model; last, so that SQLite reads the rest without passing over attachments
    ForeignKeyConstraint(["user", "session"], ["sessions.user", "sessions.id"], ondelete="CASCADE"),
    Index("messages_by_revision", "user", "session", "revision"),
)
