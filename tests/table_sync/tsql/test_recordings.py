"""A full server gives the answers that the cases hold. Those "by the docs" are a question for Microsoft's alone."""

import pytest

from tests.samples import is_babelfish
from tests.table_sync.tsql.recorded import answer_of, cases_in, start_afresh


@pytest.mark.parametrize("file", ["queries.sql", "routines.sql"])
def test_a_full_server_gives_the_recorded_answers(source, file):
    if source.is_stand_in:
        pytest.skip("Only a full T-SQL server is evidence.")
    origins = ["answer"] if is_babelfish(source) else ["answer", "by the docs"]
    cases = [case for case in cases_in(file) if case.origin in origins]
    answers = {}
    for case in cases:
        if not answers or file != "queries.sql":
            start_afresh(source)
        answers[case.name] = answer_of(source, case.batches)
    assert answers == {case.name: case.answer for case in cases}
