"""Refuses a statement that translates by itself, and would mean something else where it stands."""

from dataclasses import replace

from table_sync.tsql.reading import Statement
from table_sync.tsql.routines.flow import running
from table_sync.tsql.routines.frame import Frame
from table_sync.tsql.routines.statements import callee_of, is_dropping_test
from table_sync.tsql.routines.traits import mentions
from table_sync.tsql.routines.undoing import Undoing
from table_sync.tsql.surroundings import Untranslatable

_UNCOUNTED = (
    "other",
    "truncate",
    "create_table",
    "drop_table",
    "declare_cursor",
    "execute",
    "close",
    "deallocate",
    "raiserror",
)


def require_known_state(frame: Frame, undoing: Undoing, statement: Statement) -> None:
    """What SQL Server keeps for the whole session is translated only where this routine is known to have set it."""
    flow = frame.flow
    if (
        mentions(statement, "@@trancount", "xact_state")
        and not flow.places[statement].caught
        and not (undoing.is_trigger or any(flow.of_kind("begin_transaction")))
    ):
        raise Untranslatable("It asks about its caller's transaction, which a function can't see.")
    if mentions(statement, "@@fetch_status") and statement in flow.reach(
        flow.of_kind("execute"), lambda each: each.kind == "fetch"
    ):
        raise Untranslatable(
            "Here @@FETCH_STATUS may be that of a cursor in the procedure that it has called."
        )
    if statement not in flow.next or not mentions(statement, "@@rowcount", "@@error"):
        return
    counts = mentions(statement, "@@rowcount")
    unsure = ("goto", "break", "continue", *(_UNCOUNTED if counts else ()))
    mine = replace(flow.places[statement], loop=None)
    if (counts and flow.start is statement and not undoing.is_trigger) or any(
        before.kind in unsure or is_dropping_test(before) or replace(flow.places[before], loop=None) != mine
        for before, steps in flow.next.items()
        if statement in steps
    ):
        raise Untranslatable("It isn't sure what the statement before leaves in @@ROWCOUNT or @@ERROR.")


def require_whole_call(frame: Frame, undoing: Undoing, statement: Statement) -> None:
    """A call that fails is undone as a whole, and it rolls back only its own work."""
    flow = frame.flow
    if (callee := callee_of(frame, statement)) is None:
        return
    if callee.effects.rolls_back and max(undoing.depths[statement], default=0):
        raise Untranslatable(
            f"A ROLLBACK in {callee.target.table} would also take back what this routine did."
        )
    if (tried := flow.places[statement].catcher) and callee.effects.can_fail_halfway:
        is_undone = undoing.rollback_of(tried) and min(undoing.depths[statement], default=1) > 0
        if not (is_undone or flow.always_fails(flow.catch_entries[tried])):
            raise Untranslatable(f"The CATCH keeps what {callee.target.table} wrote before it failed.")


def require_no_going_on(frame: Frame, undoing: Undoing, statement: Statement) -> None:
    flow = frame.flow
    if statement.kind != "raiserror" or flow.raises(statement) is False or flow.places[statement].catcher:
        return
    later = running(flow.reach([after := flow.after[statement]]))
    if any(map(undoing.writes_stored, later)) or (after and mentions(after, "@@error")):
        raise Untranslatable("It goes on to write after this RAISERROR, which in Postgres ends the call.")
