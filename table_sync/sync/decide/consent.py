"""Which losses need consent, whether an answer covers them, and the questions in words."""

from dataclasses import dataclass, replace

from table_sync.model.counts import counted
from table_sync.model.errors import RowferryError
from table_sync.model.limits import Limits
from table_sync.model.losses import Loss
from table_sync.model.plan import Plan
from table_sync.model.remedies import Remedy, by_action
from table_sync.model.results import PassResult
from table_sync.sync.state.options import PassOptions


@dataclass(frozen=True)
class Question:
    message: str
    remedies: tuple[Remedy, ...]
    # None unless it is about deletes.
    deletes: Loss | None = None

    def put_in(self, result: PassResult) -> PassResult:
        fields: dict[str, object] = {"status": "error", "error": self.message, "remedies": self.remedies}
        if self.deletes is not None:
            fields |= {"deletes_asked": self.deletes.own, "cascades_asked": self.deletes.cascaded}
        return result.model_copy(update=fields)


def is_large(deletes: int, of_rows: int, limits: Limits) -> bool:
    return deletes > max(limits.deletes_without_asking, of_rows / 10)


def may_delete(loss: Loss, asked: Loss | None, options: PassOptions, delivered: int, limits: Limits) -> bool:
    """`asked` is the open question. Nothing passes while there is one, however little is left."""
    if options.keep_rows and asked:
        return loss.own <= asked.own
    agreed_cascades = asked.cascaded if asked and options.allow_deletes else {}
    if options.most_deletes is not None:
        return Loss(options.most_deletes, agreed_cascades).covers(loss)
    if asked:
        return (asked if options.allow_deletes else Loss()).covers(loss)
    return not loss.cascaded and (options.allow_deletes or not is_large(loss.own, delivered, limits))


def deletes_to_try(gone: int, asked: Loss | None, options: PassOptions, limits: Limits) -> int:
    """A busy source deletes a few more between question and answer. Those are left to the next pass."""
    is_plain_answer = options.answers_deletes and options.most_deletes is None
    if asked and is_plain_answer and 0 < gone - asked.own <= limits.deletes_without_asking:
        return asked.own
    return gone


def about_deletes(plan: Plan, worker_id: int, loss: Loss, delivered: int, gone_since: int = 0) -> Question:
    message = f"The pass would delete {loss.own:,} of the {counted(delivered)} in {plan.target.name}."
    if not loss.own:
        message = f"Rows of {plan.target.name} are gone from the source, or have changed there."
    later = f" Another {gone_since:,} have gone since, which an answer won't cover." if gone_since > 0 else ""
    remedies = (
        replace(by_action("If they should go", "sync", worker_id, "allow_deletes"), value=str(loss.own)),
        by_action("To keep them as rows of your own", "sync", worker_id, "keep_rows"),
    )
    return Question(f"{message}{_cascades(loss)} None is deleted until you choose.{later}", remedies, loss)


def about_overwrites(plan: Plan, worker_id: int, loss: Loss) -> Question:
    message = (
        f"The repair would overwrite {counted(loss.own)} in {plan.target.name} that rowferry did not write."
    )
    if not loss.own:
        message = f"The repair would change values in {plan.target.name} that other rows refer to."
    remedy = by_action("If that is right", "verify", worker_id, "repair", "overwrite")
    return Question(f"{message}{_cascades(loss)}", (remedy,))


def about_lost_rows(plan: Plan, worker_id: int, count: int, *, is_by_columns: bool = False) -> RowferryError:
    doubt = (
        "now that a column has changed, nothing tells them from the source's new rows"
        if is_by_columns
        else "nothing shows whether that was an erasure or an accident"
    )
    keeping = "To leave out every row that the table lacks" if is_by_columns else "If it was an erasure"
    return RowferryError(
        f"{plan.target.name} has lost {counted(count)} that rowferry delivered, and {doubt}.",
        by_action("To copy what is missing again", "sync", worker_id, "refill"),
        by_action(keeping, "sync", worker_id, "keep_erased"),
    )


def _cascades(loss: Loss) -> str:
    tables = " and ".join(f"{counted(count)} of {table}" for table, count in sorted(loss.cascaded.items()))
    return f" That would cascade into {tables}." if tables else ""
