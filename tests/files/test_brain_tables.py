"""Tables of brains."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocensus as nc
from files import writers
from neurocensus.io.results import write_csv
from neurocensus.io.tables import numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SMALL = pd.DataFrame(
    {
        "brain": ["m1", "m2", "m3", "m4", "m5"],
        "starters": [12, 340, 56, 1100, 78],
        "inputs": [2729, 18_418, 5230, 77_524, 9001],
        "group": ["wt", "ko", "wt", "ko", "wt"],
        "VISp": [765, 1235, 0, 20_111, 431],
        "LGd": [268, 193, 41, 3050, 17],
    }
)


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "brains.csv").write_text(text, encoding="utf-8")
        return nc.tracing.read(tmp_path / "brains.csv", **options)

    return from_text


@pytest.fixture
def folder(shared):
    return shared / "data/tracing"


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize("spelling", writers.SPELLINGS)
def test_spellings_of_a_small_table(tmp_path, spelling):
    path = writers.SPELLINGS[spelling](writers.rows_of(SMALL), tmp_path / "brains.csv")
    assert_same(nc.tracing.read(path), SMALL)


@pytest.mark.parametrize("spelling", writers.SPELLINGS)
def test_spellings_of_the_published_table(folder, tmp_path, spelling):
    clean = pd.read_csv(folder / "brains.csv")
    path = writers.SPELLINGS[spelling](writers.rows_of(clean), tmp_path / "brains.csv")
    assert_same(nc.tracing.read(path), clean)


def test_the_authors_workbook(folder):
    with pytest.warns(UserWarning, match="add up to the starters"):
        raw = nc.tracing.read(folder / "raw/20220408_df.xlsx").set_index("brain")
    clean = pd.read_csv(folder / "brains.csv", index_col="brain")
    columns = ["starters", "inputs", "AM", "RSP", *clean.loc[:, "VISp":"AUD"]]
    assert_same(raw.loc[clean.index, columns], clean[columns])
    assert (raw["starters_AM"].sum(), raw["starters_RSP"].sum()) == (0, 57)
    fit = np.polyfit(np.log10(raw["starters"]), np.log10(raw["inputs"]), 1)
    assert fit == pytest.approx([0.4964, 3.2689], abs=5e-5)


@pytest.mark.parametrize(
    ("name", "study", "options"),
    [
        ("Graham_projection_data.xlsx", "Graham_projection", {}),
        ("Table S1 cell reports.xlsx", "Beier", {}),
        (
            "Table S1 cell reports.xlsx",
            "Beier",
            {"starters": "column BQ", "inputs": "total counts"},
        ),
        ("Table S2 2020 with start neuron number.xlsx", "Kim", {}),
        (
            "Table S2 2020 with start neuron number.xlsx",
            "Kim",
            {"brain": "row 8", "starters": "Starter neuron #", "inputs": "row 31"},
        ),
    ],
)
def test_labs_sheets(folder, name, study, options):
    expected = pd.read_csv(folder / "external_studies.csv").query("study == @study")
    found = nc.tracing.read(folder / "as_saved" / name, **options)
    np.testing.assert_allclose(found[["starters", "inputs"]], expected[["starters", "inputs"]])
    if study == "Kim":
        np.testing.assert_allclose(found.iloc[:, 3:].sum(axis=1), found["inputs"])
    else:
        assert list(found.iloc[:, -1]) == list(expected["condition"])


def test_ragged_sheets(folder):
    with pytest.raises(nc.InputError, match=r"Separate blocks.*one row per brain"):
        nc.tracing.read(folder / "as_saved/Pouchelon_N2ctotal_starters.xlsx")
    with pytest.warns(UserWarning, match="before the header are left out"):
        found = nc.tracing.read(folder / "as_saved/Hafner_VIP_reeler_data.xlsx")
    expected = pd.read_csv(folder / "external_studies.csv").query("study == 'Hafner'")
    wild = found[found["column E"] == "wt"]
    assert len(found) == 14
    assert sorted(wild["inputs"]) == sorted(expected["inputs"])


@pytest.mark.parametrize(
    "header",
    [
        "Brain ID,Starter cells,Total inputs",
        "MOUSE,# starters,whole_brain",
        "animal,n_starters,n_inputs",
        "AnimalID,NumberOfStarterCells,InputCells",
        ",Starters (n),Input neurons (total)",
        "Tier,starter,Total",
    ],
)
def test_usual_names(read, header):
    found = read(f"{header}\nm1,10,200\nm2,30,400\n")
    assert found.to_dict("list") == {
        "brain": ["m1", "m2"],
        "starters": [10, 30],
        "inputs": [200, 400],
    }


def test_unusual_names_are_asked_for(read):
    text = "id,GFP+RFP+,RFP+\n007,10,200\n008,30,400\n"
    with pytest.raises(nc.InputError, match=r"GFP\+RFP\+.*--starters"):
        read(text)
    found = read(text, starters="gfp+rfp+", inputs="column C")
    assert found.iloc[0].tolist() == ["007", 10, 200]


def test_names_that_only_look_special(read):
    found = read("brain,starters,NI,SUM\nM,1,2,9\nN,3,4,1\nMax,5,6,1\nMean,3,4,3.7\nSD,2,2,4\n")
    assert list(found) == ["brain", "starters", "NI", "SUM"]
    assert list(found["brain"]) == ["M", "N", "Max"]


def test_options_find_headers_in_any_case(tmp_path, command):
    table = pd.concat([SMALL, SMALL.assign(brain=list("abcde"), LGd=[9, 300, 70, 2000, 50])])
    table.rename(columns=str.upper).to_csv(tmp_path / "a.csv", index=False)
    options = ["--group", "group", "--areas", "VISp,LGd", "--out", tmp_path / "out"]
    done = command("tracing", "analyze", tmp_path / "a.csv", *options)
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv(tmp_path / "out/fits.csv")["area"].unique()) == [
        "inputs",
        "VISp",
        "LGd",
    ]


def test_a_header_used_twice_keeps_neither_name(read):
    with pytest.warns(UserWarning, match="used twice"):
        found = read("brain,starters,AM,LP,AM\na,5,10,20,30\nb,6,11,21,31\n")
    assert list(found)[2:] == ["AM (column C)", "LP", "AM (column E)"]
    with pytest.raises(nc.InputError, match='--starters "column B"'):
        read("brain,starters,starters\na,5,10\n")


def test_two_header_rows(read):
    text = "brain,starters,VISp,,LP,\n,,ipsi,contra,ipsi,contra\na,5,10,20,30,40\n"
    assert list(read(text))[2:] == ["VISp ipsi", "VISp contra", "LP ipsi", "LP contra"]
    text = ",Starters,,,Inputs,\nbrain,V1,PM,total,V1,PM\na,1,2,3,40,50\nb,2,2,4,60,70\n"
    assert list(read(text)["starters"]) == [3, 4]
    assert list(read("brain,starters,LP\nname,cells,cells\na,5,10\n")) == [
        "brain",
        "starters",
        "LP",
    ]


def test_groups_as_typed_and_as_merged(read, tmp_path):
    found = read("brain,starters,group\na,1,wt\nb,2,WT\nc,3,wt.\nd,4,+/+\ne,\uff15,+/-\n")
    assert list(found["group"]) == ["wt", "wt", "wt", "+/+", "+/-"]
    assert found["starters"].sum() == 15
    rows = [["group", "brain", "starters"], ["wt", "a", 1], ["", "b", 2], ["", "c", 3]]
    for layout, merged in (rows, "A2:A3"), (list(zip(*rows, strict=True)), "B1:C1"):
        path = writers.workbook(tmp_path / "merged", data=layout)
        book = openpyxl.load_workbook(path)
        book.active.merge_cells(merged)
        book.save(path)
        assert list(nc.tracing.read(path)["group"].fillna("")) == ["wt", "wt", ""]


def test_a_formula_that_was_never_calculated_is_not_a_blank(tmp_path):
    rows = [["brain", "starters", "LP"], ["=a", 1, 10], ["b", 2, 20], ["Total", "=B2+B3", "=C2+C3"]]
    assert list(nc.tracing.read(writers.workbook(tmp_path / "a", data=rows))["brain"]) == [
        "=a",
        "b",
    ]
    rows[2][2] = "=B3*10"
    with pytest.raises(nc.InputError, match=r"brain 'b' has '=B3\*10' in 'LP'"):
        nc.tracing.read(writers.workbook(tmp_path / "b", data=rows))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["Zoë", "µ€\u2013½", "\x1b[1mab"])
def test_names_survive_any_encoding(tmp_path, encoding, name):
    path = writers.delimited(
        [["brain", "starters"], [name, 1]], tmp_path / "a.csv", encoding=encoding
    )
    assert list(nc.tracing.read(path)["brain"]) == [name]


def test_blanks_are_not_zeros(read):
    found = read("brain,starters,group,LP\nfirst,,NA,\na,5,None,0\nb,6,wt,n/a\nc,7,wt,-\n")
    np.testing.assert_array_equal(found["LP"], [np.nan, 0, np.nan, np.nan])
    assert list(found["group"]) == ["NA", "None", "wt", "wt"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("b,six,20\n", r"brain 'b' has 'six' in 'starters' \(row 3, column B\)"),
        ("b,6,>20\n", r"brain 'b' has '>20' in 'LP'"),
        ("b,6,#DIV/0!\n", r"brain 'b' has '#DIV/0!' in 'LP'"),
        ("a,6,20\n", r"brain 'a' appears more than once \(row 2, row 3\)"),
        (",6,20\n", "row 3 has starters but no brain name"),
        ("b,6,1,234\n", "row 3 has 4 fields"),
        ("b,6,20\nc,7", "cut short"),
    ],
)
def test_bad_rows_are_named(read, rows, message):
    with pytest.raises(nc.InputError, match=message):
        read("brain,starters,LP\na,5,10\n" + rows)


def test_a_column_can_be_ignored(read):
    found = read("brain,starters,slide\na,5,10\nb,6,10b\n", ignore=["slide"])
    assert list(found) == ["brain", "starters"]


def test_ambiguous_numbers_and_sheets(read, tmp_path):
    text = "brain;starters;inputs\na;5;1,234\nb;6;987\n"
    with pytest.raises(nc.InputError, match=r"1,234 is ambiguous.*--decimal"):
        read(text)
    assert read(text, decimal=".")["inputs"][0] == 1234
    assert read(text + "c;7;2,345\nd;8;11,002\n")["inputs"][0] == 1234
    with pytest.raises(nc.InputError, match="ambiguous"):
        read("brain;starters;volume\na;5;3,216\nb;6;3,350\nc;7;1,002\n")
    rows = writers.rows_of(SMALL)
    path = writers.workbook(tmp_path / "two", pilot=rows[:3], final=rows)
    with pytest.raises(nc.InputError, match=r"'pilot', 'final'.*--sheet"):
        nc.tracing.read(path)
    assert_same(nc.tracing.read(path, sheet="Final"), SMALL)


@pytest.mark.parametrize("spelling", ["tabs", "1.234,5", "title", "workbook", "empty lines"])
def test_long_tables(tmp_path, spelling):
    long = SMALL.melt(["brain", "starters", "inputs", "group"], var_name="area", value_name="count")
    path = writers.SPELLINGS[spelling](writers.rows_of(long), tmp_path / "long.csv")
    assert_same(nc.tracing.read(path), SMALL)


def test_long_tables_of_other_kinds(read):
    expected = {"brain": ["a", "b"], "starters": [5, 6], "LP": [10, 30], "LD": [20, 40]}
    for text in (
        "mouse,region,cells\na,starters,5\na,LP,10\na,LD,20\nb,starters,6\nb,LP,30\nb,LD,40\n",
        "brain,starters,area,inputs\na,5,LP,10\n,,LD,20\nb,6,LP,30\n,,LD,40\nTotal,,,100\n",
    ):
        assert read(text).to_dict("list") == expected
    header = "brain,starters,area,count\na,5,LP,10\na,5,LD,20\nb,6,LP,30\n"
    with pytest.warns(UserWarning, match="not imaged.*--absent-as-zero"):
        assert np.isnan(read(header)["LD"][1])
    assert read(header, absent_as_zero=True)["LD"][1] == 0
    sparse = header.replace("LD,20", "LD,2")
    with pytest.raises(nc.InputError, match=r"--absent-as-zero.*--absent-as-blank"):
        read(sparse)
    assert np.isnan(read(sparse, absent_as_zero=False)["LD"][1])
    with pytest.raises(nc.InputError, match="brain 'b' has area 'LP' twice"):
        read(header + "b,6,LP,31\n")
    with pytest.raises(nc.InputError, match="brain 'b' has both 6 and 7"):
        read(header + "b,7,LD,31\n")


def test_a_column_of_sides_is_the_cells_or_the_injections(read):
    text = "brain,starters,area,side,count\na,5,LP,L,10\na,5,{}\nb,6,LP,R,30\n"
    assert list(read(text.format("LP,R,20")))[2:] == ["LP_left", "LP_right"]
    assert list(read(text.format("LD,L,20")))[2:] == ["side", "LP", "LD"]


def test_starters_by_layer_may_have_blanks(read):
    text = "brain,starters,L4,L5,CA1\na,5,,5,90\nb,9,2,7,200\nc,4,,4,70\n"
    assert nc.tracing.prepare(read(text)).areas == ["CA1"]


def test_r_leaves_out_the_header_of_row_names(read):
    found = read('"starters" "LP"\n"a" 5 10\n"b" 6 20\n')
    assert found.to_dict("list") == {"brain": ["a", "b"], "starters": [5, 6], "LP": [10, 20]}


def test_names_stay_text_when_written_and_come_back(tmp_path):
    names = ["=1+1", "+cmd", "-/-", "@SUM(A1)", "<b>x</b>", "-1.2.3", "\uff1d2+2", 'a,"=1']
    table = pd.DataFrame({"brain": names, "starters": 5.0, "=LP": -1.5})
    table["group"] = pd.Categorical(names)
    write_csv(table, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", header=None, dtype=str).to_numpy().ravel()
    assert [v for v in written if v[0] in "=+-@\uff1d" and v != "-1.5"] == []
    assert_same(nc.tracing.read(tmp_path / "out.csv"), table.astype({"group": object}))


@given(
    values=st.lists(st.decimals(0, 10**8, places=2), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
)
def test_numbers_in_any_convention(values, marks):
    texts = [
        f"{v:,}".translate(str.maketrans(",.", marks)).removesuffix(marks[1] + "00") for v in values
    ]
    try:
        point = numbers.decimal_mark([texts], ";", "table")
    except nc.InputError:
        assert all(value % 1 == 0 and value < 10**6 for value in values)
    else:
        assert [numbers.to_float(text, point) for text in texts] == list(map(float, values))
