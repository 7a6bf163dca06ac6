"""From the outputs of registration programs to a table of brains."""

import json
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocensus as nc
from files import writers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# An invented atlas: acronym, name, parent. Ids count from 1.
TREE = [
    ("root", "root", None),
    ("CX", "Cortex", "root"),
    ("V", "Visual area", "CX"),
    ("V1", "Visual area, first", "V"),
    ("V2", "Visual area, second", "V"),
    ("CM", "Central nucleus", "root"),
    ("cm", "cranial bundle", "root"),
    ("HB", "Hindbrain", "root"),
    ("LC", "Blue spot", "HB"),
]
NAME = {acronym: name for acronym, name, _ in TREE}
PARENT = {acronym: parent for acronym, _, parent in TREE}
ID = {acronym: number for number, acronym in enumerate(NAME, 1)}
SIDES = ("left", "right")
CELLS = Counter(
    {
        ("V1", "left"): 1200,
        ("V1", "right"): 30,
        ("V2", "left"): 40,
        ("V", "left"): 5,
        ("CX", "right"): 7,
        ("CM", "left"): 11,
        ("cm", "left"): 2,
        ("LC", "right"): 13,
        ("HB", "left"): 17,
    }
)


def lineage(acronym):
    return [acronym, *lineage(PARENT[acronym])] if acronym else []


def within(cells, acronym, side):
    return sum(n for (a, s), n in cells.items() if s == side and acronym in lineage(a))


def summary(cells):
    rows = [[NAME[a], cells[a, "left"], cells[a, "right"]] for a in NAME]
    return [["structure_name", "left_cell_count", "right_cell_count"], *rows]


def all_points(cells):
    rows = [[1, NAME[acronym], side] for acronym, side in cells.elements()]
    return [["coordinate_raw_axis_0", "structure_name", "hemisphere"], *rows]


def clearmap(cells):
    rows = [[ID[a], NAME[a], 255 * (s == "right"), cells[a, s] or ""] for a in NAME for s in SIDES]
    return [["Structure ID", "Structure name", "Hemisphere", "Cell counts"], *rows]


def pynutil(cells):
    rows = [[ID[a], NAME[a], *(n := [cells[a, s] for s in SIDES]), sum(n)] for a in NAME]
    return [
        ["idx", "name", "left_hemi_object_count", "right_hemi_object_count", "object_count"],
        *rows,
    ]


def nutil(cells):
    rows = [[ID[a], NAME[a], cells[a, "left"] + cells[a, "right"]] for a in NAME]
    return [["Region ID", "Region Name", "Object count"], *rows]


def qupath(cells, image="m1_01.tif"):
    rows = [
        [image, a, f"{s.title()}: {a}", PARENT[a] or "Root", within(cells, a, s)]
        for s in SIDES
        for a in NAME
    ]
    header = ["Image", "Name", "Classification", "Parent", "Num Detections"]
    return [header, [image, "Root", "", "Root object (Image)", cells.total()], *rows]


SIDED = [summary, all_points, clearmap, pynutil, qupath]


def run(folder, files, manifest="brain,file,starters,side\nm1,a.csv,10,left\n", **options):
    atlas = [
        {
            "id": ID[a],
            "acronym": a,
            "name": NAME[a],
            "structure_id_path": [ID[p] for p in lineage(a)[::-1]],
        }
        for a in NAME
    ]
    (folder / "structures.json").write_text(json.dumps(atlas))
    for name, rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        writers.delimited(rows, folder / name)
    (folder / "manifest.csv").write_text(manifest)
    options = {"areas": ["V"], "atlas": folder / "structures.json"} | options
    return nc.tracing.import_counts(folder / "manifest.csv", **options)


@pytest.mark.parametrize("program", SIDED)
def test_counts_roll_up_by_side(tmp_path, program):
    result = run(tmp_path, {"a.csv": program(CELLS)}, areas=["V", "V1", "CM"], exclude="Hindbrain")
    assert result.brains.iloc[0].to_dict() == {
        **{"brain": "m1", "starters": 10, "inputs": 1295, "side": "left"},
        **{"V_other_ipsi": 45, "V1_ipsi": 1200, "CM_ipsi": 11},
        **{"V_other_contra": 0, "V1_contra": 30, "CM_contra": 0, "rest": 9},
    }
    assert list(result.accounting.loc[0, "cells":"unmatched"]) == [1325, 1295, 30, 0]


@given(
    cells=st.dictionaries(
        st.tuples(st.sampled_from(list(NAME)), st.sampled_from(SIDES)),
        st.integers(1, 30),
        min_size=1,
    ).map(Counter),
    program=st.sampled_from(SIDED),
    chosen=st.lists(st.sampled_from(list(NAME)), unique=True, min_size=2, max_size=5),
)
def test_every_cell_has_one_fate(tmp_path_factory, cells, program, chosen):
    excluded, *areas = chosen
    folder = tmp_path_factory.mktemp("brain")
    result = run(folder, {"a.csv": program(cells)}, areas=areas, exclude=[excluded])
    expected = Counter()
    for acronym, side in cells.elements():
        nearest = next((a for a in lineage(acronym) if a in chosen), "rest")
        suffix = "_ipsi" if side == "left" else "_contra"
        expected[nearest + suffix * (nearest in areas)] += 1
    assert result.accounting["excluded"][0] == expected.pop(excluded, 0)
    row = result.brains.iloc[0, 4:]
    assert {name.replace("_other", ""): n for name, n in row.items() if n} == expected
    assert row.sum() == result.brains["inputs"][0] == result.accounting["used"][0]
    assert result.regions["cells"].sum() == cells.total()


@pytest.mark.parametrize("spelling", sorted(set(writers.SPELLINGS) - {"across", "across, titled"}))
def test_an_output_saved_again_by_a_spreadsheet(tmp_path, spelling):
    path = writers.SPELLINGS[spelling](summary(CELLS), tmp_path / "a.csv")
    result = run(tmp_path, {}, f"brain,file,starters,side\nm1,{path.name},10,L\n")
    assert (result.accounting["cells"][0], result.brains["V_ipsi"][0]) == (1325, 1245)


def test_unknown_regions_are_reported(tmp_path):
    with pytest.warns(UserWarning, match="9 of 1,334 cells are unmatched.*'Lost area'"):
        result = run(tmp_path, {"a.csv": [*summary(CELLS), ["Lost area", 4, 5]]})
    assert result.brains["inputs"][0] == 1325


def test_ids_of_another_atlas_are_refused(tmp_path):
    header, *rows = nutil(CELLS)
    with pytest.raises(nc.InputError, match="another atlas"):
        run(tmp_path, {"a.csv": [header, *([n, f"Rat area {n}", c] for n, _, c in rows)]})


def test_hemispheres_are_split_for_all_brains_or_none(tmp_path):
    files = {"a.csv": nutil(CELLS), "b.csv": summary(CELLS)}
    with pytest.warns(UserWarning, match="pooled"):
        assert run(tmp_path, files).brains["V"][0] == 1275
    both = "brain,file,starters,side\nm1,a.csv,10,left\nm2,b.csv,10,left\n"
    with pytest.raises(nc.InputError, match=r"'m1' has no hemispheres.*--pool-hemispheres"):
        run(tmp_path, files, both)
    assert list(run(tmp_path, files, both, pool_hemispheres=True).brains["V"]) == [1275, 1275]


def test_a_file_for_each_hemisphere(tmp_path):
    halves = {f"{s}.csv": nutil(Counter({k: n for k, n in CELLS.items() if s in k})) for s in SIDES}
    manifest = "brain,file,starters,side,file_side\nm1,left.csv,10,R,left\n,right.csv,,,right\n"
    assert list(run(tmp_path, halves, manifest).brains.loc[0, "V_ipsi":"V_contra"]) == [30, 1245]


def test_sections_folders_and_groups(tmp_path):
    few = Counter({("V1", "left"): 3})
    files = {"s/r_s001.csv": pynutil(CELLS), "s/r_s002.csv": pynutil(few)}
    files["m2/analysis/summary.csv"] = summary(CELLS)
    manifest = (
        "Mouse,File,Starters,Injected side,Group\nm1,s\\r_s*.csv,10,left,wt\nm2,m2,20,Right,ko\n"
    )
    brains = run(tmp_path, files, manifest, trust_sides=True).brains
    assert brains[["group", "V_ipsi"]].to_numpy().tolist() == [["wt", 1248], ["ko", 30]]


def test_one_qupath_export_for_several_brains(tmp_path):
    files = {"a.csv": qupath(CELLS) + qupath(CELLS + CELLS, "m10_01.tif")[1:]}
    manifest = "brain,file,starters,side,images\nm1,a.csv,10,left,m1\nm10,a.csv,10,left,m10\n"
    assert list(run(tmp_path, files, manifest).brains["inputs"]) == [1325, 2650]


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ({"a.csv": summary(CELLS)}, "m1,a.csv,1\nm2,./a.csv,1"),
        ({"a.csv": summary(CELLS), "b.csv": all_points(CELLS)}, "m1,a.csv,1\nm1,b.csv,1"),
        ({"r.csv": nutil(CELLS + CELLS), "r__s001.csv": nutil(CELLS)}, "m1,r*.csv,1"),
        ({"a.csv": summary(CELLS) + summary(CELLS)[3:]}, "m1,a.csv,1"),
        ({"a.csv": qupath(CELLS) + qupath(CELLS)[1:]}, "m1,a.csv,1"),
    ],
)
def test_no_cell_is_counted_twice(tmp_path, files, rows):
    with pytest.raises(nc.InputError, match="counted twice"):
        run(tmp_path, files, f"brain,file,starters\n{rows}\n")


def test_sectioned_counts_are_scaled(tmp_path):
    files = {"a.csv": summary(CELLS)}
    cut = {"section_interval": 4, "section_thickness": 60, "cell_diameter": 20}
    for options, starters in (
        ({}, 30),
        ({"starter_interval": 1}, 7.5),
        ({"keep_starters": True}, 10),
    ):
        result = run(tmp_path, files, **cut, **options)
        assert list(result.brains.loc[0, ["starters", "V_ipsi"]]) == [starters, 3 * 1245]
        assert result.accounting["cells"][0] == 1325
    own = "brain,file,starters,Section interval\nm1,a.csv,10,2\n"
    assert run(tmp_path, files, own, section_interval=4).brains["inputs"][0] == 2650


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("m1,a.csv,10,left", {"areas": ["V3"]}, "no region 'V3'"),
        ("m1,a.csv,10,left", {"areas": ["Cm"]}, "Did you mean CM, cm"),
        ("m1,a.csv,10,left", {"exclude": ["V"]}, "in both"),
        ("m1,a.csv,10,left", {"section_interval": 0.25}, "1 or more"),
        ("m1,a.csv,10,left", {"cell_diameter": 20}, "needs --section-thickness"),
        ("m1,a.csv,10,up", {}, "side of brain 'm1' is 'up'"),
        ("m1,a.csv,many,left\nm2,a.csv,5,left", {}, "'m1' has 'many' in 'starters'"),
        ("m1,b.csv,10,left", {}, r"'m1'.*does not exist"),
        ("m1,,10,left\nm2,a.csv,10,left", {}, "'m1' has no file"),
        ("m1,manifest.csv,10,left", {}, "not an output"),
        ("m1,a.csv,10,left\nm1,a.csv,12,left", {}, "disagree on 'starters'"),
    ],
)
def test_mistakes_are_named(tmp_path, row, options, message):
    with pytest.raises(nc.InputError, match=message):
        run(tmp_path, {"a.csv": summary(CELLS)}, f"brain,file,starters,side\n{row}\n", **options)


def test_an_atlas_as_a_table_or_nested(tmp_path):
    def nest(a):
        children = [nest(child) for child in NAME if PARENT[child] == a]
        return {"id": ID[a], "acronym": a, "name": NAME[a], "children": children}

    (tmp_path / "graph.json").write_text(json.dumps({"msg": [nest("root")]}))
    table = [[ID[a], a, NAME[a].replace(",", ""), ID.get(PARENT[a], "")] for a in NAME]
    files = {"a.csv": summary(CELLS), "t.csv": [["id", "acronym", "name", "parent_id"], *table]}
    for atlas in ("graph.json", "t.csv"):
        assert run(tmp_path, files, atlas=tmp_path / atlas).brains["V_ipsi"][0] == 1245


def test_the_command_writes_a_table_that_reads_back(tmp_path, command):
    manifest = "brain,file,starters,side,group\n=m1,a.csv,10,left,-/-\n"
    expected = run(tmp_path, {"a.csv": qupath(CELLS)}, manifest, areas=["V1", "CM"], exclude="HB")
    options = ["--areas", "V1, CM", "--exclude", "HB", "--atlas", ".", "--out", "out"]
    done = command("tracing", "import", "manifest.csv", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "1,295 used, 30 excluded, 0 unmatched" in done.stderr
    assert "\n'=m1," in (tmp_path / "out/accounting.csv").read_text()
    pd.testing.assert_frame_equal(nc.tracing.read(tmp_path / "out/brains.csv"), expected.brains)


def with_column(rows, title, values):
    return [
        [*rows[0], title],
        *([*row, value] for row, value in zip(rows[1:], values, strict=True)),
    ]


def test_qupath_counts_one_kind_of_cell_in_every_file(tmp_path):
    rows, other = qupath(CELLS), qupath(CELLS + CELLS, "m1_02.tif")
    counts = [row[-1] for row in rows[1:]]
    both = "brain,file,starters,side\nm1,*.tsv,10,left\n"

    def inputs(first, second, **options):
        return run(tmp_path, {"a.tsv": first, "b.tsv": second}, both, **options).brains["inputs"][0]

    empty = [row[:-1] for row in other]
    assert inputs(with_column(rows, "Num points", [1] * len(counts)), empty) == 1325
    assert inputs(with_column(rows, "Num Rabies", counts), empty) == 1325
    assert inputs(with_column(rows, "Num Rabies", counts), other, marker="Rabies") == 1325
    assert inputs(with_column(rows, "Num Rabies", counts), other, marker="Detections") == 3975
    with pytest.raises(nc.InputError, match="--marker, from: 'Detections', 'Rabies'"):
        inputs(with_column(rows, "Num Rabies", counts), other)
    with pytest.raises(nc.InputError, match="No file of brain 'm1' has the column"):
        inputs([row[:-1] for row in rows], empty)


def test_starters_as_a_class_of_qupaths(tmp_path):
    double = [row[-1] for row in qupath(Counter({("V1", "left"): 60}))[1:]]
    files = {"a.csv": with_column(qupath(CELLS), "Num Starter", double)}
    options = {"marker": "Detections", "starter_marker": "Starter"}
    row = run(tmp_path, files, "brain,file\nm1,a.csv\n", **options).brains.iloc[0]
    assert list(row[["starters", "inputs", "side", "V_ipsi"]]) == [60, 1265, "left", 1185]


def test_where_there_are_no_cells_blanks_and_no_rows_are_zeros(tmp_path):
    rows = [[value or "" for value in row] for row in pynutil(CELLS)]
    assert run(tmp_path, {"a.csv": rows}).brains["inputs"][0] == 1325
    assert run(tmp_path, {"a.csv": all_points(Counter())}).brains["V_ipsi"][0] == 0


def test_clearmaps_row_for_each_cell(tmp_path):
    rows = [[1.5, 2.5, 3.5, ID[a], 255 * (s == "right"), NAME[a]] for a, s in CELLS.elements()]
    files = {"a.csv": [["xt", "yt", "zt", "id", "hemisphere", "name"], *rows]}
    assert list(run(tmp_path, files).brains.loc[0, "V_ipsi":"V_contra"]) == [1245, 30]


def test_areas_that_rounded_ids_merge_are_blank_and_named(tmp_path):
    rows = [[778, "Primary visual area, layer 5", 0, 300], [312782560, "No label", 0, 60]]
    files = {"a.csv": [clearmap(CELLS)[0], *rows]}
    with pytest.warns(UserWarning, match="cannot tell apart: VISa.* VISa_ipsi.* blank"):
        row = run(tmp_path, files, atlas=None, areas=["VISp", "VISa"]).brains.iloc[0]
    assert list(row[["inputs", "VISp_ipsi", "VISa_ipsi"]].isna()) == [False, False, True]
    assert run(tmp_path, files, atlas=None, areas=["Isocortex"]).brains["Isocortex_ipsi"][0] == 360


@pytest.mark.parametrize("spelling", ["MMl", "Mml"])
def test_long_acronyms_match_in_either_case(tmp_path, spelling):
    files = {"a.csv": [["acronym", "count"], [spelling, 50], ["MMm", 30]]}
    assert run(tmp_path, files, atlas=None, areas="MM").brains["MM"][0] == 80


def test_brainglobe_3_is_found(tmp_path, monkeypatch):
    folder = ".brainglobe/brainglobe-atlasapi/terminologies/allen_mouse-terminology/3_0"
    rows = [[ID[a], ID.get(PARENT[a], ""), NAME[a], a] for a in NAME]
    header = ["identifier", "parent_identifier", "name", "abbreviation"]
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    files = {"a.csv": summary(CELLS), f"{folder}/terminology.csv": [header, *rows]}
    assert run(tmp_path, files, atlas=None).brains["V_ipsi"][0] == 1245


def test_a_wrong_side_is_refused_unless_confirmed(tmp_path):
    files = {"a.csv": summary(CELLS), "b.csv": summary(CELLS + CELLS)}
    manifest = "brain,file,starters,side\nm1,a.csv,10,left\nm2,b.csv,10,right\n"
    with pytest.raises(nc.InputError, match=r"side in brain 'm2' .*--trust-sides"):
        run(tmp_path, files, manifest)
    assert list(run(tmp_path, files, manifest, trust_sides=True).brains["V_ipsi"]) == [1245, 60]


def regions_table(layout, count, brains):
    """``brains`` maps names to cells, and ``count`` gives a region's."""
    places = [(a, s) for s in SIDES for a in NAME]
    if layout == "long":
        rows = [[b, NAME[a], s, count(c, a, s)] for b, c in brains.items() for a, s in places]
        return [["mouse", "region", "hemisphere", "cells"], *rows]
    if layout == "sides across":
        rows = [[ID[a], *(count(c, a, s) for c in brains.values() for s in SIDES)] for a in NAME]
        return [["Structure ID", *(f"{b} {s}" for b in brains for s in SIDES)], *rows]
    header = ["id", "name", "acronym", "volume (mm^3)", *(f"{b} count" for b in brains)]
    rows = [
        [
            i,
            f"{s} {NAME[a]}",
            f"{a}-{s[0].upper()}",
            0.5,
            *(count(c, a, s) for c in brains.values()),
            2.5,
        ]
        for i, (a, s) in enumerate(places)
    ]
    return [[*header, "AVERAGE count All Samples"], *rows]


@pytest.mark.parametrize("layout", ["LifeCanvas", "long", "sides across"])
@pytest.mark.parametrize(
    "count", [within, lambda cells, *place: cells[place]], ids=["nested", "not"]
)
def test_tables_of_regions_with_starters_and_samples(tmp_path, layout, count):
    double = Counter({("V1", "left"): 70, ("V1", "right"): 2, ("CM", "left"): 1})
    labelled = regions_table(layout, count, {"m_1": CELLS, "m_2": CELLS + CELLS})
    files = {
        "a.csv": summary(CELLS),
        "labelled.csv": labelled,
        "double.csv": regions_table(layout, count, {"m_2": double + double, "m_1": double}),
        "samples.csv": [["Animal", "drug"], ["m_9", "x"], ["M_2", "psi"], ["m_1", "saline"]],
    }
    run(tmp_path, files)
    paths = {"starters": "double.csv", "samples": "samples.csv", "atlas": "structures.json"}
    options = {name: tmp_path / path for name, path in paths.items()}
    result = nc.tracing.import_counts(
        tmp_path / "labelled.csv", areas="V", starter_areas="V", **options
    )
    assert result.brains.to_dict("list") == {
        **{"brain": ["m_1", "m_2"], "starters": [70, 140], "inputs": [1252, 2504]},
        **{"side": ["left"] * 2, "drug": ["saline", "psi"]},
        **{"V_ipsi": [1175, 2350], "V_contra": [28, 56], "rest": [49, 98]},
    }
    assert list(result.accounting["cells"]) == [1325, 2650]
    with pytest.raises(nc.InputError, match=r"right way round.*--starters-apart"):
        nc.tracing.import_counts(
            tmp_path / "double.csv", **options | {"starters": tmp_path / "labelled.csv"}
        )


def test_starters_from_a_file_for_each_brain(tmp_path):
    files = {"a.csv": summary(CELLS), "s.csv": all_points(Counter({("V2", "left"): 9}))}
    manifest = "brain,file,starter_file,side\nm1,a.csv,s.csv,left\n"
    for apart, inputs in [(False, 1316), (True, 1325)]:
        brains = run(tmp_path, files, manifest, starters_apart=apart).brains
        assert list(brains.loc[0, "starters":"inputs"]) == [9, inputs]
    with pytest.raises(nc.InputError, match="No brain has starters"):
        run(tmp_path, files, "brain,file\nm1,a.csv\n")


@pytest.fixture
def sample(shared, tmp_path):
    def load(name, **options):
        row = ["m1", str(shared / "data/formats/tracing" / name), 10, "left"]
        path = writers.delimited([["brain", "file", "starters", "side"], row], tmp_path / "m.csv")
        return nc.tracing.import_counts(path, **options)

    return load


@pytest.mark.parametrize(
    ("name", "options", "left", "right"),
    [
        ("brainmapper_summary.csv", {}, 0, 2),
        ("brainmapper_summary_reordered.csv", {}, 1, 1),
        ("pynutil_counts.csv", {}, 15, 15),
        ("qupath_annotations.tsv", {"marker": "marker+"}, 805, 615),
    ],
)
def test_public_samples(sample, name, options, left, right):
    brains = sample(name, areas=["root"], **options).brains
    assert list(brains.loc[0, ["inputs", "root_ipsi", "root_contra"]]) == [
        left + right,
        left,
        right,
    ]


@pytest.mark.parametrize("marker", ["marker+", "marker-"])
def test_qupath_agrees_with_the_samples_own_exclusive_counts(sample, shared, marker):
    table = pd.read_csv(shared / "data/formats/tracing/qupath_annotations.tsv", sep="\t")
    expected = table.groupby(table["Classification"])[f"Cells: {marker} Count"].sum()
    regions = sample("qupath_annotations.tsv", marker=marker).regions
    found = {f"{r.hemisphere.title()}: {r.region}": r.cells for r in regions.itertuples()}
    assert found == expected[expected > 0].to_dict()


def test_qupath_without_exclusive_counts(sample, shared, tmp_path):
    """Some regions of this file have fewer cells than their parts, which must not add cells."""
    table = pd.read_csv(shared / "data/formats/tracing/qupath_annotations.tsv", sep="\t")
    table.drop(columns=table.filter(like=" Count").columns).to_csv(tmp_path / "plain.csv")
    plain, full = (
        sample(n, marker="marker+") for n in (tmp_path / "plain.csv", "qupath_annotations.tsv")
    )
    pd.testing.assert_frame_equal(plain.brains, full.brains)
    assert plain.brains["inputs"][0] == 1420


def test_every_brainmapper_name_is_matched(sample, shared, tmp_path):
    table = pd.read_csv(shared / "data/formats/tracing/brainmapper_summary.csv")
    table.assign(left_cell_count=1, right_cell_count=0, total_cells=1).to_csv(tmp_path / "all.csv")
    result = sample(tmp_path / "all.csv")
    assert (result.accounting["used"][0], result.regions["region"].nunique()) == (662, 662)


def test_public_samples_that_are_refused(sample):
    with pytest.raises(nc.InputError, match="object splitting on"):
        sample("nutil_RefAtlasRegions__s001.csv")
    with pytest.raises(nc.InputError, match=r"--marker.*marker\+.*marker-"):
        sample("qupath_annotations.tsv")
