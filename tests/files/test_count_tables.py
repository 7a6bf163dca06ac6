"""Counts as delimited text and workbooks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import neurocensus as nc
from files import writers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "counts.txt").write_text(text, encoding="utf-8")
        return nc.read(tmp_path / "counts.txt", **options)

    return from_text


@pytest.mark.parametrize("shape", [(30, 12), (4, 6)])
@pytest.mark.parametrize("fractional", [False, True])
@pytest.mark.parametrize("spelling", writers.SPELLINGS)
def test_spellings_give_the_clean_result(tmp_path, spelling, fractional, shape):
    clean = writers.frame(writers.make_counts(*shape))
    clean.iloc[0, 1] = 1230
    if fractional:
        clean = clean * 0.75
    rows = writers.rows_of(clean.T.reset_index(names="gene"))
    found = writers.frame(nc.read(writers.SPELLINGS[spelling](rows, tmp_path / "counts.csv")))
    pd.testing.assert_frame_equal(found, clean, check_dtype=False)


@given(
    counts=arrays(
        int, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(0, 10**6)
    ),
    separator=st.sampled_from(",;\t |"),
    in_rows=st.booleans(),
    corner=st.sampled_from([False, "", "name"]),
)
def test_any_small_matrix_comes_back(tmp_path_factory, counts, separator, in_rows, corner):
    names = writers.make_counts(*np.add(counts.shape, 1))[1:, 1:]
    truth = pd.DataFrame(counts, list(names.obs_names), list(names.var_names))
    path = tmp_path_factory.mktemp("table") / "counts.txt"
    (truth.T if in_rows else truth).to_csv(path, sep=separator, index_label=corner)
    pd.testing.assert_frame_equal(writers.frame(nc.read(path)), truth, check_dtype=False)


def test_orientation_is_asked_for_when_names_do_not_show_it(read):
    text = ",a,b,c\nx,1,2,3\ny,4,5,6\n"
    with pytest.raises(nc.InputError, match="--genes-in rows or --genes-in columns"):
        read(text)
    assert read(text, genes_in="rows").shape == (3, 2)
    assert read(text, genes_in="columns").shape == (2, 3)
    with pytest.warns(UserWarning, match="each row is taken as a gene"):
        assert read("Gene" + text).shape == (3, 2)


def test_names_outweigh_a_misleading_corner(read):
    assert list(read("cell_id,a,b\nGad1,1,2\nSst,3,4\nFoo,5,6\n").obs_names) == ["a", "b"]


def test_orientation_of_real_names(shared, tmp_path):
    for path in sorted((shared / "data/cells").glob("*.h5ad")):
        truth = writers.frame(nc.read(path)[:5]).astype(int)
        for table in (truth, truth.T):
            table.rename_axis(index=None, columns=None).to_csv(tmp_path / "real.csv")
            found = nc.read(tmp_path / "real.csv")
            assert list(found.obs_names) == list(truth.index), path.name
            np.testing.assert_array_equal(found.X.toarray(), truth.to_numpy(), path.name)


@pytest.mark.parametrize(
    "text",
    [
        "gene_id\tsymbol\ta\tb\nENSMUSG00000000001\tGad1\t1\t2\nENSMUSG00000000002\tSst\t3\t4\n",
        "Gene,a,b,description\nGad1,1,2,makes GABA\nSst,3,4,a peptide\n",
        "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ta\tb\n"
        "Gad1\t2\t5\t9\t+\t4\t1\t2\nSst\t16\t5\t9\t-\t4\t3\t4\n",
        ",barcode,assigned_cluster,Gad1,Sst\na,AAC,beta,1,3\nb,AAG,alpha,2,4\n",
        ",gene,a,b\n0,Gad1,1,2\n1,Sst,3,4\n",
        "symbol,entrez_id,a,b\nGad1,14415,1,2\nSst,20604,3,4\n",
        "gene,a,b\nGad1,1,2\nSst,3,4\n__no_feature,90,80\nchr1:100-200,1,1\n",
        "Gad1,Sst,\n1,3,a\n2,4,b\n",
        "cluster,glia,glia\ngene,a,b\n,UMIs,UMIs\nGad1,1,2\nSst,3,4\n",
        "gene,cell,count,remarks\nGad1,a,1,fine\nGad1,b,2,\nSst,a,3,\nSst,b,4,\nThe end\n",
        '"gene\nname",a,b,note\nGad1,1,2,"two\nlines"\nSst,3,4,a 5" dish\n',
        "Cortex,2021,\n,a,b\nGad1,1,2\nSst,3,4\n",
        "gene,a,b,total\nGad1,1,2,3\nSst,3,4,7\n",
        "cell;gene;count\na;Gad1;1\nb;Gad1;2,0\na;Sst;3\nb;Sst;4\nTotal;;10\n",
    ],
)
def test_columns_that_describe_rows_are_not_counts(read, text):
    assert writers.frame(read(text)).to_dict("list") == {"Gad1": [1, 2], "Sst": [3, 4]}
    assert list(read(text).obs_names) == ["a", "b"]


@pytest.mark.parametrize(
    "text", [",0,1\nGad1,1,2\nSst,3,4\n", "Gad1,1,2\nSst,3,4\n", "Gad1,Sst\n1,3\n2,4\n"]
)
def test_cells_without_names(read, text):
    assert writers.frame(read(text)).to_dict("list") == {"Gad1": [1, 2], "Sst": [3, 4]}


def test_genes_that_look_like_blanks_or_statistics_are_kept(read):
    names = ["NA", "nan", "MAX", "Sum1", "sep-1", "adt-1", "Gad1", "Sst"]
    text = "gene,a,b\n" + "".join(f"{name},1,2\n" for name in names)
    assert list(read(text).var_names) == names


def test_gene_names_that_became_dates_are_reported(read, tmp_path):
    with pytest.warns(UserWarning, match=r"4 gene name.*1-Mar, Sep-02, 2.31E\+13, 44256"):
        adata = read("gene,a\n1-Mar,1\nSep-02,2\n2.31E+13,3\n44256,4\nSept2,5\nSst,6\nVip,7\n")
    assert adata.X.sum() == 28
    rows = [["gene", "a", "b"], [pd.Timestamp("2021-03-01"), 1, 2], ["Sst", 3, 4]]
    with pytest.warns(UserWarning, match="2021-03-01"):
        nc.read(writers.workbook(tmp_path / "dates", data=rows))


def test_an_ambiguous_number_is_refused_until_settled(read):
    text = "gene;a;b\nGad1;1,234;2\nSst;3;4\n"
    with pytest.raises(nc.InputError, match=r"1,234 is ambiguous.*--decimal"):
        read(text)
    assert read(text, decimal=".").X[0, 0] == 1234
    assert read(text, decimal=",").X[0, 0] == 1.234


def test_a_clue_far_down_settles_the_first_row(read):
    filler = "".join(f"Gm{number};1;0\n" for number in range(100, 30_000))
    assert read(f"gene;a;b\nGad1;1,234;2\n{filler}Sst;0,5;4\n").X[0, 0] == 1.234
    assert read(f"gene;a;b\nGad1;1,234;2\n{filler}Sst;0.5;4\n").X[0, 0] == 1234


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Sst,,4", r"row 3 \(Sst\), under 'a' has a blank.*--blank-as-zero"),
        ("Sst,NA,4", "--blank-as-zero"),
        ("Sst,3,many", r"under 'b' has 'many'"),
        ("Sst,inf,4", r"under 'a' has 'inf'"),
        ("Sst,1,234,4", "row 3 has 4 fields"),
        ("Sst,3", "row 3 has 2 fields"),
    ],
)
def test_bad_counts_are_named(read, row, message):
    with pytest.raises(nc.InputError, match=message):
        read(f"gene,a,b\nGad1,1,2\n{row}\nVip,5,6\n")


@pytest.mark.parametrize(
    "text",
    [
        "gene,a,b\nGad1,NA,NA\nSst,3,4\n",
        "gene,a\nGad1,lots\nSst,3\n",
        "gene,cell,count\nGad1,a,NA\nSst,a,3\n",
    ],
)
def test_a_bad_first_row_is_not_taken_for_the_header(read, text):
    with pytest.raises(nc.InputError):
        read(text)


def test_samples_in_a_long_table_are_not_added(read):
    with pytest.raises(nc.InputError, match="'Sst' twice for cell 'a'"):
        read("sample,cell,gene,count\nx,a,Gad1,1\nx,a,Sst,2\ny,a,Sst,3\n")


def test_an_encoding_that_has_to_be_named(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("gene,a,b\nGad1,1,2\nSst,3,4\n", encoding="utf-16-le")
    assert nc.read(path, encoding="utf-16-le").X.sum() == 10
    for encoding in (None, "utf-61"):
        with pytest.raises(nc.InputError, match="encoding"):
            nc.read(path, encoding=encoding)


def test_blank_as_zero(read):
    assert read("gene,a,b\nGad1,,2\nSst,3,NA\n", blank_as_zero=True).X.sum() == 5


def test_several_sheets_of_counts(tmp_path):
    rows = [["gene", "a", "b"], ["Gad1", 1, 2], ["Sst", 3, 4]]
    path = writers.workbook(tmp_path / "two", day1=rows, day2=[*rows, ["Vip", 5, 6]])
    with pytest.raises(nc.InputError, match=r"'day1', 'day2'.*--sheet"):
        nc.read(path)
    assert nc.read(path, sheet="day2").n_vars == nc.read(path, sheet=2).n_vars == 3
