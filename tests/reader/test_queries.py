"""`select` takes what pandas, DuckDB and pyarrow give."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import shardwright as sw

ROWS = pa.table({"id": list("abcde"), "score": [9, None, 1, 7, None], "row": range(5)})
LOADER = sw.from_arrays({"id": list("abcde")})


def sql(query):
    return duckdb.from_arrow(ROWS).query("rows", query)


def ids_of(loader):
    return "".join(sample["id"] for sample in loader)


CHOICES = {
    "chunked array": lambda: pc.greater(ROWS["score"], 5),
    "array": lambda: pc.greater(ROWS["score"], 5).combine_chunks(),
    "series": lambda: ROWS.to_pandas().score > 5,
    "series of objects": lambda: pc.greater(ROWS["score"], 5).to_pandas(),
    "series with NA": lambda: ROWS.to_pandas().score.astype("Int64") > 5,
    "series of Arrow": lambda: ROWS.to_pandas(types_mapper=pd.ArrowDtype).score > 5,
    "series by id": lambda: ROWS.to_pandas().set_index("id").score > 5,
    "index": lambda: ROWS.to_pandas().query("score > 5").index,
    "relation": lambda: sql("select score > 5 from rows"),
    "its frame": lambda: sql("select score > 5 from rows").df(),
    "its Arrow": lambda: sql("select score > 5 from rows").arrow(),
    "its masked array": lambda: sql("select score > 5 as keep from rows").fetchnumpy()["keep"],
    "numbers": lambda: sql("select row from rows where score > 5"),
    "hidden truth": lambda: np.ma.array([True, True, False, True, True], mask=[0, 1, 0, 0, 1]),
}


@pytest.mark.parametrize("name", CHOICES)
def test_a_null_is_not_chosen(name):
    assert ids_of(LOADER.select(CHOICES[name]())) == "ad"


def test_ids_come_in_the_order_of_the_query():
    query = "select id from rows where score > 0 order by score"
    frame = ROWS.to_pandas().dropna().sort_values("score")
    for ids in (sql(query), sql(query).df(), frame.id, frame[["id"]], pa.array("cda")):
        assert ids_of(LOADER.select(ids=ids)) == "cda"


def test_a_sorted_mask_is_refused_with_both_readings():
    frame = ROWS.to_pandas().sort_values("score")
    mask, by_id = frame.score > 5, frame.set_index("id").score > 5
    with pytest.raises(sw.UsageError, match=r"mask.sort_index\(\).*mask.to_numpy\(\)"):
        LOADER.select(mask)
    with pytest.raises(sw.UsageError, match=r"mask.loc\[loader.ids\]"):
        LOADER.select(by_id)
    assert ids_of(LOADER.select(mask.sort_index())) == ids_of(LOADER.select(by_id.loc[LOADER.ids])) == "ad"
    assert ids_of(LOADER.select(mask.to_numpy())) == "bc"


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        (ROWS, "this table has 3"),
        (ROWS.to_pandas(), "this table has 3"),
        (ROWS["score"], "2 of the values"),
        (ROWS["id"], "Give names as ids="),
        (pa.array([True, None]), "5 booleans"),
        (pd.Series([1, "a"]), "one type"),
    ],
)
def test_what_is_no_choice_is_refused(choice, words):
    with pytest.raises(sw.UsageError, match=words):
        LOADER.select(choice)
