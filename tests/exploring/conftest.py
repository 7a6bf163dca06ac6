import pytest

import neurocensus as nc


@pytest.fixture(scope="session")
def _analysed():
    adata = nc.datasets.simulate_cells(900, 600, 5, num_gradients=1, depth=4000)
    nc.tl.cluster(adata)
    nc.tl.separation(adata, "prommt_cluster")
    nc.tl.nbtsne(adata)
    nc.tl.latent_factors(adata, 2)
    nc.tl.markers(adata)
    nc.tl.quality_control(adata, genes=["Gene1", "Gene2"], max_score=30)
    return adata


@pytest.fixture
def analysed(_analysed):
    """Simulated cells after every analysis that writes to an AnnData."""
    return _analysed.copy()


@pytest.fixture(autouse=True)
def _close_figures():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")
