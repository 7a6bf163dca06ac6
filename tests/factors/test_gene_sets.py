import gzip
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import neurocensus as nc

GMT = "first\thttp://example.org\tSst\tVip\t\t\nsecond\t\tNpy\n\nfirst\t\tCck\n"
OBO = """format-version: 1.2

[Term]
id: GO:0000001
name: transport

[Term]
id: GO:0000002
name: ion transport
is_a: GO:0000001 ! transport

[Term]
id: GO:0000003
name: channel opening
relationship: part_of GO:0000002 ! ion transport
relationship: regulates GO:0000004 ! other

[Typedef]
id: part_of
name: part of
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gmt_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "sets.gmt").write_bytes(GMT.replace("\n", "\r\n").encode(encoding))
    sets = nc.tl.read_gene_sets(tmp_path / "sets.gmt")
    assert sets == {"first": ["Cck", "Sst", "Vip"], "second": ["Npy"]}


def test_go_annotations_skip_negations_and_climb_the_ontology(tmp_path):
    rows = [
        ("Kcnc1", "enables", 3),
        ("Atp1b1", "", 2),
        ("Sst", "NOT|enables", 2),
        ("Atp1b1", "", 2),
    ]
    lines = [f"MGI\tMGI:1\t{g}\t{q}\tGO:000000{t}\tPMID:1\tIDA\t\tP\n" for g, q, t in rows]
    path = tmp_path / "mgi.gaf.gz"
    path.write_bytes(gzip.compress("".join(["!gaf-version: 2.2\n", *lines]).encode()))
    (tmp_path / "go.obo").write_text(OBO)
    assert nc.tl.read_gene_sets(path) == {"GO:0000003": ["Kcnc1"], "GO:0000002": ["Atp1b1"]}
    assert nc.tl.read_gene_sets(path, tmp_path / "go.obo") == {
        "GO:0000003 channel opening": ["Kcnc1"],
        "GO:0000002 ion transport": ["Atp1b1", "Kcnc1"],
        "GO:0000001 transport": ["Atp1b1", "Kcnc1"],
    }


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "sets.csv").write_text("first,,Sst,Vip\n")
    with pytest.raises(nc.InputError, match="neither GMT nor GAF"):
        nc.tl.read_gene_sets(tmp_path / "sets.csv")


def test_z_is_standard_over_all_sets_of_a_size():
    values = pd.Series(np.random.default_rng(0).uniform(-0.2, 1, 9), [f"G{g}x" for g in range(9)])
    sets = {" ".join(s): [*map(str.upper, s), "absent"] for s in combinations(values.index, 3)}
    table = nc.tl.gene_set_scores(values, sets, min_genes=3)
    assert (table["z"].mean(), table["z"].std(ddof=0)) == pytest.approx((0, 1))
    assert table.at[0, "score"] == pytest.approx(values.nlargest(3).sum())
    assert (table["genes"] == 3).all()
    with pytest.raises(nc.InputError, match="No gene set has 5 genes"):
        nc.tl.gene_set_scores(values, sets)
