import pandas as pd
import pytest

from neurocensus import InputError
from neurocensus.io.tables.markers import read_cell_labels, read_group_labels, read_known_markers

GENES = {"PVALB", "SYT2", "VIP"}
KNOWN = {"Basket cell": ["Pvalb", "Syt2"], "Vip": ["Vip"]}
LAYOUTS = {
    "long": "cell_type,gene\nBasket cell,Pvalb\nBasket cell,Syt2\nVip,Vip\n",
    "lists": 'Cell types,Marker genes\nBasket cell,"Pvalb+, Syt2+"\nVip,Vip\n',
    "unquoted lists": "type,markers\nBasket cell,Pvalb,Syt2\nVip,Vip\n",
    "numbered": "type,marker 1,marker 2\nBasket cell,Pvalb,Syt2\nVip,Vip,\n",
    "title and ditto": "Markers;\n\nGene;Cell type\nPvalb;Basket cell\nSyt2;\nVip;Vip\n",
    "database": "species\tofficial gene symbol\tcell type\torgan\nMm\tPvalb\tBasket cell\tBrain\n"
    "Mm\tSyt2\tBasket cell\tBrain\nMm\tVip\tVip\tBrain\n",
    "columns": "Basket cell,Vip\nPvalb,Vip\nSyt2,\n",
    "rows": "Basket cell,Pvalb,Syt2\nVip,Vip\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_of_known_markers_gives_the_same(layout, tmp_path):
    (tmp_path / "a.csv").write_text(LAYOUTS[layout], encoding="utf-8-sig")
    if layout in ("columns", "rows"):  # A type called after its gene needs headers.
        text = LAYOUTS[layout].replace("Vip", "Vip cell", 1)
        with pytest.raises(InputError, match="cell_type and gene"):
            read_known_markers(tmp_path / "a.csv", GENES)
        (tmp_path / "a.csv").write_text(text)
    found = read_known_markers(tmp_path / "a.csv", GENES)
    assert {name.replace("Vip cell", "Vip"): genes for name, genes in found.items()} == KNOWN


def test_a_workbook_with_notes_on_another_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["from the lab"]}).to_excel(book, sheet_name="notes", index=False)
        table = pd.Series(KNOWN, name="gene").rename_axis("type").explode()
        table.to_excel(book, sheet_name="markers")
    assert read_known_markers(tmp_path / "a.xlsx", GENES) == KNOWN


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (lambda path: read_known_markers(path, GENES), "type,gene\nT,CD3E\n", "same species"),
        (lambda path: read_known_markers(path, GENES), "Pvalb\nSyt2\n", "cell_type and gene"),
        (read_group_labels, "group,label\n1,a\n1,b\n", "more than once"),
        (lambda path: read_known_markers(path, GENES), "gene\nPvalb\n", "cell_type and gene"),
        (read_group_labels, "group,label\n1,\n", "has nothing"),
        (read_group_labels, "group,name\n1,a\n", "'group' and 'label'"),
        (read_cell_labels, "cell,type\nc1,Basket, large\nc2,Vip\n", "3 fields"),
    ],
)
def test_a_table_that_cannot_be_understood_is_refused(reader, text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        reader(tmp_path / "a.csv")
