#include "neurocensus/embedding.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "neurocensus/factors.hpp"
#include "neurocensus/markers.hpp"
#include "runtime/random.hpp"

namespace {

using namespace neurocensus;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t num_cells = 151;
constexpr std::int64_t num_genes = 21;

/// Three types, each high in every third gene.
struct Planted {
  std::vector<std::int32_t> counts;
  std::vector<std::int32_t> types;
  std::vector<double> depths = std::vector<double>(num_cells, 1);

  Planted() {
    Random random(0, 0);
    for (std::int32_t cell = 0; cell < num_cells; ++cell) {
      types.push_back(cell % 3);
      for (std::int32_t gene = 0; gene < num_genes; ++gene) {
        counts.push_back(static_cast<std::int32_t>(random.below(gene % 3 == cell % 3 ? 40 : 3)));
      }
    }
  }

  [[nodiscard]] CountsView view() const {
    return {num_cells, num_genes, Layout::dense_by_cell, counts, {}, {}};
  }
};

std::vector<float> random_points(std::int64_t count, double scale) {
  Random random(1, 0);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(scale * random.uniform());
  return values;
}

}  // namespace

TEST_CASE("a map keeps planted types apart, by either distance") {
  const Planted planted;
  for (const auto& [components, clustered] : {std::pair(0, true), {5, true}, {5, false}}) {
    NbtsneOptions options;
    options.space.num_components = components;
    options.tsne.early_iterations = options.tsne.iterations = 60;
    if (clustered) options.clusters = planted.types;
    const CellMap map = nbtsne(planted.view(), options);
    const Neighbours near = find_neighbours({map.positions.data(), num_cells, 2}, {1});
    for (std::int64_t cell = 0; cell < num_cells; ++cell) CHECK(near.cells[cell] % 3 == cell % 3);
  }
}

TEST_CASE("an empty cell is left off the map") {
  Planted planted;
  std::fill_n(planted.counts.begin(), num_genes, 0);
  NbtsneOptions options;
  options.tsne.early_iterations = options.tsne.iterations = 2;
  const CellMap map = nbtsne(planted.view(), options);
  CHECK(std::isnan(map.positions[1]));
  CHECK(std::isfinite(map.positions[2]));
}

TEST_CASE("the lattice agrees with exact forces at any size of map, in every instruction set") {
  constexpr std::int64_t size = 403;
  const std::vector<float> points = random_points(5 * size, 1);
  const Affinities graph = calibrate(find_neighbours({points.data(), size, 5}, {9, 60}), 3);
  for (const double scale : {1e-6, 3.0, 40.0}) {
    TsneOptions options;
    const std::vector<float> start = random_points(2 * size, scale);
    const double exact = Tsne(graph, start, options).objective().divergence;
    options.repulsion = Repulsion::interpolated;
    std::vector<float> first;
    for (const InstructionSet set : supported_instruction_sets()) {
      const Execution execution{2, set, {}, {}};
      Tsne tsne(graph, start, options, execution);
      CHECK(tsne.objective(execution).divergence == doctest::Approx(exact).epsilon(0.002));
      tsne.run(3, execution);
      if (first.empty()) first = tsne.positions();
      CHECK(tsne.positions() == first);
    }
  }
}

TEST_CASE("bad graphs and points are refused") {
  const std::vector<float> points{0, 1, std::nanf("")};
  CHECK_THROWS_AS((void)find_neighbours({points.data(), 3, 1}), std::invalid_argument);
  CHECK_THROWS_AS((void)calibrate({2, 1, {1, 2}, {1, 1}}, 1), std::invalid_argument);
  CHECK_THROWS_AS(Tsne({{0, 1}, {1}, {1}}, {0, 0}), std::invalid_argument);
}

TEST_CASE("the factors' objective never falls, and scoring finds the fitted factors") {
  const Planted planted;
  for (const bool grouped : {false, true}) {
    const CellBlock cells{planted.view(), planted.depths,
                          grouped ? planted.types : std::vector<std::int32_t>()};
    FactorOptions options;
    options.num_factors = 2;
    options.penalty = 5;
    options.tolerance = 1e-7;
    const LatentFactors fit = fit_factors(cells, options);
    CHECK(std::is_sorted(fit.objective.begin(), fit.objective.end()));
    const std::vector<double> scores = score_factors(fit.model, cells);
    for (std::size_t i = 0; i < scores.size(); ++i)
      CHECK(std::abs(scores[i] - fit.factors[i]) < 0.02);
  }
}

TEST_CASE("a type's own genes are its markers, and correlate with belonging to it") {
  const Planted planted;
  GroupMoments moments(4, num_genes);
  moments.add({planted.view(), planted.depths, planted.types});
  const MarkerEffects effects = marker_effects(moments);
  std::vector<double> in_first;
  for (const std::int32_t type : planted.types) in_first.push_back(type == 0 ? 1 : 0);
  const auto correlations = rank_correlations({planted.view(), planted.depths, {}}, in_first);
  for (std::int64_t gene = 0; gene < num_genes; ++gene) {
    CHECK((effects.least[gene] > 1) == (gene % 3 == 0));
    CHECK((correlations[gene] > 0.5) == (gene % 3 == 0));
    CHECK(std::isnan(effects.mean[3 * num_genes + gene]));
  }
}
