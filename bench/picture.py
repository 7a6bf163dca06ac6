"""Draw the README's picture from a simulated atlas with a continuum in some of its types."""

from pathlib import Path

from matplotlib.figure import Figure

import neurocensus as nc

if __name__ == "__main__":
    adata = nc.datasets.simulate_cells(4000, num_gradients=3)
    nc.tl.cluster(adata)
    nc.tl.nbtsne(adata)
    figure = Figure((9, 3.8), layout="constrained")
    for ax, level in zip(figure.subplots(1, 2), ("cluster", "type"), strict=True):
        nc.pl.nbtsne(adata, color=f"prommt_{level}", ax=ax)
        ax.set_title(f"{adata.obs[f'prommt_{level}'].nunique()} {level}s")
    figure.savefig(Path(__file__).parents[1] / "docs" / "clusters-and-types.png", dpi=90)
